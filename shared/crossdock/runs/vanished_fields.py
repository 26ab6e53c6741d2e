"""Notices that a source has dropped or renamed a mapped field, before its nulls wipe what was delivered."""

import re
from collections.abc import Sequence
from enum import IntEnum
from itertools import islice
from typing import Any

from crossdock import exactjson, limits
from crossdock.connectors.reading import SourceRecord
from crossdock.connectors.settings import Extraction
from crossdock.errors import PermanentError
from crossdock.mapping import paths
from crossdock.runs.step import FieldTally, Step
from crossdock.store import source_fields
from crossdock.store.database import Db
from crossdock.store.steps import Hold

ENOUGH_RECORDS = 50
PLAIN_NAME = re.compile(r"[\w -]+", re.ASCII)


class Presence(IntEnum):
    NO_PLACE = 0
    """What would hold the field is null or an empty list, which says nothing of the field."""
    ABSENT = 1
    NULL = 2
    VALUE = 3


def presence(value: Any, steps: Sequence[str]) -> Presence:
    """What a record shows of a path without list positions. In a list, the element that shows most counts."""
    if not steps:
        return Presence.NULL if value is None else Presence.VALUE
    if type(value) is list:
        return max((presence(each, steps) for each in value), default=Presence.NO_PLACE)
    if type(value) is not dict:
        return Presence.ABSENT if value else Presence.NO_PLACE
    for end in range(len(steps), 0, -1):  # A name may have dots.
        if (name := ".".join(steps[:end])) in value:
            return presence(value[name], steps[end:])
    return Presence.ABSENT


class FieldCheck:
    """Follows one read. It decodes records only until each field that is expected has shown."""

    def __init__(self, step: Step, extraction: Extraction, tally: FieldTally, is_dry: bool = False) -> None:
        self._lane, self._tally, self._is_dry = step.lane_id, tally, is_dry
        required = (path for path in step.plan.source_paths if not paths.is_within(path, extraction.optional or ()))
        self._mapped = {paths.join(path): path for path in required}
        self._expected: set[str] | None = None

    @property
    def hold(self) -> Hold:
        if not self._tally.lacked:
            return Hold.NONE
        return Hold.UNLESS_WHOLE if self._tally.records >= ENOUGH_RECORDS else Hold.UNTIL_END

    async def note(self, db: Db, records: Sequence[SourceRecord]) -> None:
        if not (bodies := [record.body for record in records if not record.error and not record.is_note]):
            return
        if self._expected is None:
            self._expected = await source_fields.of_delivered(db, self._lane) & self._mapped.keys()
        self._tally.records += len(bodies)
        self._seek(self._expected - self._tally.seen, bodies)
        if new := self._with_values(self._mapped.keys() - self._expected, bodies):
            self._expected |= new
            self._tally.seen |= new
            if not self._is_dry:
                await source_fields.save(db, self._lane, self._expected)

    def check(self) -> None:
        """Fails a read that has ended without a field."""
        if self.hold is Hold.UNLESS_WHOLE:
            names = ", ".join(f'"{name}"' for name in sorted(self._tally.lacked)[:10])
            raise PermanentError(
                f"None of the {self._tally.records:,} records that were read has {names}, which delivered records "
                "had, so none of them was sent. If the source has renamed it, correct the mapping. If records may "
                "be without it, add it to extraction.optional."
            )

    def _seek(self, unseen: set[str], bodies: Sequence[bytes]) -> None:
        for body in bodies:
            if not unseen:
                return
            record = decoded(body)
            for name in list(unseen):
                if (found := presence(record, self._mapped[name])) >= Presence.NULL:
                    unseen.remove(name)
                    self._tally.seen.add(name)
                    self._tally.lacked.discard(name)
                elif found is Presence.ABSENT:
                    self._tally.lacked.add(name)

    def _with_values(self, names: set[str], bodies: Sequence[bytes]) -> set[str]:
        """A field that never has a value must not have every record decoded, so their text is searched first."""
        found, joined = set(), b"".join(bodies) if names else b""
        for name in names:
            path = self._mapped[name]
            last = re.escape(path[-1]) if PLAIN_NAME.fullmatch(path[-1]) else ""
            has_value = re.compile(rf'{last}"\s*:\s*+(?!null)'.encode()).search
            likely = islice(filter(has_value, bodies), ENOUGH_RECORDS) if has_value(joined) else ()
            if any(presence(decoded(body), path) is Presence.VALUE for body in likely):
                found.add(name)
        return found


def decoded(body: bytes) -> Any:
    """Returns a record's JSON, or None if it cannot be read."""
    try:
        return exactjson.decode(limits.check_record(body))
    except (*exactjson.UNREADABLE, PermanentError):
        return None
