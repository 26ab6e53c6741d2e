"""A mapping's `missing`: which delivered records have left the source, and what is sent for them."""

from collections.abc import Sequence
from datetime import datetime

from crossdock import exactjson
from crossdock.connectors.reading import Chunk, SourceRecord
from crossdock.errors import PermanentError
from crossdock.runs.step import Scope, Step
from crossdock.runs.watch import Watch
from crossdock.store import seen
from crossdock.store.database import Db


class Departures(Chunk):
    """Its records are payloads, for keys that the source no longer has."""


def are_sought(step: Step, scope: Scope, watch: Watch | None) -> bool:
    """Only a scan from the very start shows what is not there."""
    return bool(step.mapping.missing) and scope.is_scan and not (watch and watch.floor())


async def check_count(db: Db, step: Step, keyless: int) -> int:
    assert step.mapping.missing
    gone, delivered = await seen.count_unseen(db, step.id, step.lane_id, step.started_at)
    if gone and keyless:
        raise PermanentError(
            f"{gone:,} delivered records seem to have left the source, but may be among the {keyless:,} whose key "
            "could not be read, so `missing` sent none. Correct those, which are dead letters, and run the job again."
        )
    if gone * 100 > step.mapping.missing.max_percent * delivered:
        raise PermanentError(
            f"{gone:,} of {delivered:,} delivered records have left the source, which is more than missing.maxPercent "
            f"({step.mapping.missing.max_percent:g}) allows, so none was sent. Check the source. If they are really "
            "gone, raise maxPercent for one run."
        )
    return gone


def of_keys(step: Step, keys: Sequence[str], now: datetime) -> Departures:
    return Departures([_record(step, key, now) for key in keys])


def _record(step: Step, key: str, now: datetime) -> SourceRecord:
    try:
        return SourceRecord(key, exactjson.encode(step.farewell.payload(key, now)))
    except PermanentError as error:
        return SourceRecord(key, b"null", error=str(error))
