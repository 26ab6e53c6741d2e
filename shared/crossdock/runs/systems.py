"""Opens a step's source and target. Profiles are read afresh, so a corrected password counts at once."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial

from crossdock.checking import parse
from crossdock.config import folders
from crossdock.config.credentials import with_credentials, with_secrets
from crossdock.config.models import Document, Kind
from crossdock.connectors.context import Context
from crossdock.connectors.filing import AppendTarget
from crossdock.connectors.protocols import Connector, FileTarget, Source
from crossdock.connectors.reading import Reader, Scribe
from crossdock.connectors.registry import find_connector
from crossdock.connectors.settings import Execution, Extraction, Profile
from crossdock.connectors.writing import Delivery, Sink
from crossdock.errors import ConfigurationError, PermanentError
from crossdock.runs import restores
from crossdock.runs.deciding import Policy
from crossdock.runs.gate import Gate
from crossdock.runs.site import Site
from crossdock.runs.step import BULK_BATCH, USUAL_BATCH, Step
from crossdock.store import configuration
from crossdock.store.configuration import Stored
from crossdock.store.database import Db


@dataclass(frozen=True)
class System:
    id: int
    profile: Profile

    def gate(self, site: Site, db: Db) -> Gate:
        return Gate(site, db, self.id, self.profile)


@dataclass(frozen=True)
class Reading(System):
    step: Step
    source: Source
    extraction: Extraction

    def reader(self, context: Context) -> AbstractAsyncContextManager[Reader]:
        return self.source.open(self.profile, self.extraction, self.step.plan.source_paths, context)

    def scribe(self, context: Context) -> AbstractAsyncContextManager[Scribe]:
        if not (writer := self.source.writer):
            raise PermanentError(f"The job's source has become a {self.profile.connector} profile, with no writeback.")
        return writer.open(self.profile, self.extraction, parse(writer.writeback, self.step.mapping.writeback), context)


@dataclass(frozen=True)
class FileWriting(System):
    policy: Policy
    target: AppendTarget
    pickup_seconds: float | None

    async def check(self, site: Site, db: Db, step: Step) -> int:
        """Raises where the step could not deliver, and returns the size of batch that suits the target."""
        await restores.check_deliverable(db, step, can_find=False)
        await self.target.check()
        return BULK_BATCH


@dataclass(frozen=True)
class SinkWriting(System):
    policy: Policy
    sink: Callable[[Context], AbstractAsyncContextManager[Sink]]

    async def check(self, site: Site, db: Db, step: Step) -> int:
        async with self.sink(self.gate(site, db)) as sink:
            await restores.check_deliverable(db, step, sink.can_find)
            if self.policy.execution.only != "create":
                await restores.distrust_ledger(db, step)
            return BULK_BATCH if sink.batch_size >= USUAL_BATCH else USUAL_BATCH


Writing = FileWriting | SinkWriting


async def reading(site: Site, db: Db, step: Step) -> Reading:
    connector, profile = unlock(site, await configuration.by_id(db, "profile", step.source_id))
    if not connector.source or profile.lacks("source"):
        raise PermanentError(f"The job's source has become a {profile.connector} profile that cannot be read.")
    extraction = parse(connector.source.extraction, step.mapping.extraction)
    extraction = extraction.suited_to(step.plan.conventions, seeks_missing=bool(step.mapping.missing))
    return Reading(step.source_id, profile, step, connector.source, extraction)


async def writing(site: Site, db: Db, step: Step) -> Writing:
    connector, profile = unlock(site, await configuration.by_id(db, "profile", step.target_id))
    if not (side := connector.target) or profile.lacks("target"):
        raise PermanentError(f"The job's target has become a {profile.connector} profile that cannot be written.")
    execution: Execution = parse(side.execution, step.mapping.execution)
    about = step.run_id, step.started_at, step.entity_type, step.plan.payload_shape, step.id
    delivery = Delivery(*about, reads_answers=step.mapping.writeback is not None)
    if isinstance(side, FileTarget):
        policy = Policy.for_file(step, execution, is_export=not await _reads_changes(db, step))
        pickup = side.pickup.seconds(profile) if side.pickup else None
        return FileWriting(
            step.target_id, profile, policy, _confined(site, side.make(profile, execution, delivery)), pickup
        )
    sink = partial(side.open, profile, execution, delivery)
    return SinkWriting(step.target_id, profile, Policy.for_sink(step, execution), sink)


def _confined(site: Site, target: AppendTarget) -> AppendTarget:
    """A link inside an allowed folder may lead out of it."""
    allowed = site.settings.file_folders
    if not target.is_remote and target.file.startswith("/") and not folders.is_allowed(target.file, allowed):
        raise PermanentError(
            f"A link leads to {target.file}, which is outside CROSSDOCK_FILE_FOLDERS. Remove the link."
        )
    return target


async def _reads_changes(db: Db, step: Step) -> bool:
    if step.mapping.extraction.get("cursor"):
        return True
    source = find_connector((await configuration.by_id(db, "profile", step.source_id)).document["connector"]).source
    return bool(source and source.extraction.is_inbox)


def unsealed(site: Site, stored: Stored, kind: Kind = "profile") -> Document:
    """With its credentials. A secret:NAME is left for whoever needs it."""
    return with_credentials(stored.document, site.vault.open(stored.credentials, stored.name, kind))


def unlock(site: Site, stored: Stored) -> tuple[Connector, Profile]:
    connector = find_connector(stored.document["connector"])
    document = with_secrets(stored.document, site.settings.secrets_dir)
    try:
        credentials = site.vault.open(stored.credentials, stored.name)
        profile = parse(connector.profile, with_credentials(document, credentials))
        if problems := folders.outside(profile, site.settings.file_folders):
            raise ConfigurationError(problems)
        return connector, profile
    except ConfigurationError as error:
        raise ConfigurationError(each.under("profiles", stored.name) for each in error.problems) from None
