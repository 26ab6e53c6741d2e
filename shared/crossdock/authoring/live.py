"""Reads the first records of a source, as a first run would."""

from contextlib import aclosing
from datetime import tzinfo
from pathlib import Path

from crossdock.authoring.selection import Chosen
from crossdock.checking import parse
from crossdock.config.credentials import with_secrets
from crossdock.config.models import Entry
from crossdock.connectors.context import Context, LocalContext
from crossdock.connectors.protocols import Connector
from crossdock.connectors.reading import Floor, Reader, SourceRecord
from crossdock.connectors.registry import find_connector
from crossdock.connectors.settings import Profile
from crossdock.errors import ConfigurationError, Problem, UsageError
from crossdock.runs.since import on_scale


async def read_live(chosen: Chosen, source: Entry, secrets: Path, limit: int) -> list[SourceRecord]:
    connector = find_connector(source.document["connector"])
    try:
        profile = parse(connector.profile, with_secrets(source.document, secrets))
    except ConfigurationError as error:
        here = ("profiles", source.name)
        raise ConfigurationError(Problem((*here, *it.path), it.message, source.file) for it in error.problems) from None
    if profile.spends_tokens:
        raise UsageError(
            f'"{source.name}" logs in with a refresh token, which a preview could use up. Preview with --sample, or '
            "apply the job and use `crossdock run --dry-run`."
        )
    return await read_first(chosen, connector, profile, LocalContext(profile), limit)


async def read_first(
    chosen: Chosen, connector: Connector, profile: Profile, context: Context, limit: int
) -> list[SourceRecord]:
    assert connector.source
    extraction = parse(connector.source.extraction, chosen.mapping.extraction)
    extraction = extraction.suited_to(chosen.plan.conventions, seeks_missing=False)
    async with connector.source.open(profile, extraction, chosen.plan.source_paths, context) as reader:
        return await first_records(reader, limit, _floor(reader, extraction.since, chosen.plan.conventions.timezone))


async def first_records(reader: Reader, limit: int, floor: Floor | None = None) -> list[SourceRecord]:
    records: list[SourceRecord] = []
    async with aclosing(reader.scan(floor, None, limit)) as chunks:
        async for chunk in chunks:
            records += chunk.records
            if len(records) >= limit:
                break
    return records[:limit]


def _floor(reader: Reader, since: str | None, zone: tzinfo | None) -> Floor | None:
    if since is None or reader.scale is None:
        return None
    if (mark := reader.scale.parse(on_scale(since, reader.scale.kind, zone))) is None:
        raise UsageError(f'extraction.since is "{since}", which is not a value of the cursor\'s kind. Correct it.')
    return Floor(reader.scale.spell(mark), inclusive=True)
