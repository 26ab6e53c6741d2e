"""The cursor's rules: where a scan starts, what it may have seen before, and what is saved after it."""

import dataclasses
from collections.abc import Iterable, Sequence
from datetime import datetime, time, timedelta

from msgspec.structs import replace

from crossdock.broker.triggers import Mode
from crossdock.connectors.reading import Floor
from crossdock.connectors.scale import Kind, Mark, kind_of
from crossdock.connectors.settings import Extraction
from crossdock.errors import PermanentError
from crossdock.runs.step import Outset
from crossdock.store.cursors import Cursor


class Watch:
    def __init__(self, extraction: Extraction, outset: Outset, mode: Mode, is_ordered: bool = True) -> None:
        self._extraction, self._outset, self._incremental = extraction, outset, mode == "incremental"
        self.is_ordered, self._saved = is_ordered, outset.saved.cursor
        if self._saved and self._saved.origin not in (None, outset.scale.origin):
            self._saved = None
        self._lookback = timedelta(seconds=extraction.lookback)
        self._is_guess = outset.scale.kind == "unknown"
        known = (self._saved.value if self._saved else None) or extraction.since
        self._measure_by(kind_of(known) if known and self._is_guess else None)

    def _measure_by(self, kind: Kind | None) -> None:
        self._scale = dataclasses.replace(self._outset.scale, kind=kind or self._outset.scale.kind)
        self._now = self._scale.parse(self._scale.now)
        self._since = self._given(self._extraction.since, "extraction.since", "Correct it.")
        fix = "Correct it with `crossdock cursor set`, or start again with `crossdock cursor reset`."
        self._value = self._given(self._saved.value if self._saved else None, "The saved cursor", fix)

    def _learn_from(self, texts: Iterable[str | None]) -> None:
        """Where the source declares no type, its first value says what the cursor is."""
        if self._is_guess and (kind := next(filter(None, (kind_of(text) for text in texts if text)), None)):
            self._is_guess = False
            self._measure_by(kind)

    def _given(self, text: str | None, title: str, fix: str) -> Mark | None:
        mark = self._scale.parse(text)
        if text is not None and mark is None:
            holds = "numbers" if self._scale.kind == "number" else "times"
            raise PermanentError(f'{title} is {text}, but "{self._extraction.cursor}" holds {holds}. {fix}')
        return mark

    def floor(self) -> Floor | None:
        if not self._incremental:
            return None
        if self._saved and self._saved.settled and self._value is not None:
            return Floor(self._scale.spell(self._value), inclusive=False)
        lowest = self._looking_back_from()
        # `since` also bounds the lookback, unless the cursor has been set to before it.
        if self._since is not None and (self._value is None or self._since <= self._value):
            lowest = self._since if lowest is None else max(lowest, self._since)
        return None if lowest is None else Floor(self._scale.spell(lowest), inclusive=True)

    def _looking_back_from(self) -> Mark | None:
        if not self._saved or self._value is None:
            return None
        if self._scale.kind != "number":
            return self._value - self._lookback
        # Looking back can mean listing a whole API again, so there it is done once the lookback has passed.
        if not self.is_ordered and self._saved.noted and self._outset.at < self._saved.noted[1] + self._lookback:
            return self._value
        return self._scale.parse(self._saved.earlier) if self._lookback else self._value

    def marks(self, texts: Sequence[str | None]) -> list[Mark | None]:
        self._learn_from(texts)
        return self._scale.parse_all(texts)

    def are_wanted(self, marks: Sequence[Mark | None]) -> list[bool]:
        """For a source that may give what lies below the floor."""
        if not (floor := self.floor()):
            return [True] * len(marks)
        lowest = self._scale.parse(floor.value)
        return [m is None or m > lowest or (floor.inclusive and m == lowest) for m in marks]

    def may_be_known(self, marks: Sequence[Mark | None], is_limited: bool = False) -> list[bool]:
        """For each record, whether the cursor fails to show that it has changed."""
        if not self._incremental or not self._saved:
            return [False] * len(marks)
        if is_limited and not self.is_ordered:  # The cursor cannot follow such runs, so the ledger must.
            return [True] * len(marks)
        value, now = self._value, self._now
        return [m is None or (value is not None and m <= value) or (now is not None and m > now) for m in marks]

    def may_have_changed_meanwhile(self, mark: Mark | None) -> bool:
        return mark is None or self._now is None or mark >= self._now - self._lookback

    def highest(self, so_far: str | None, marks: Iterable[Mark | None]) -> str | None:
        """A value in the future would hide every change until then."""
        self._learn_from([so_far])
        now = self._now
        past = [m for m in (self._scale.parse(so_far), *marks) if m is not None and (now is None or m <= now)]
        return self._scale.spell(max(past)) if past else None

    def next_cursor(self, highest: str | None, complete: bool, at: datetime) -> Cursor:
        highest = highest if complete or self.is_ordered else None
        self._learn_from([highest])
        cursor = replace(self._saved or Cursor(self._extraction.cursor_basis, None, at), origin=self._scale.origin)
        if complete and cursor.noted and self._outset.at >= cursor.noted[1] + self._lookback:
            cursor = replace(cursor, earlier=cursor.noted[0], noted=None)
        if highest is not None and (self._value is None or self._scale.parse(highest) > self._value):
            earlier = cursor.value if cursor.settled else cursor.earlier
            noted = (cursor.noted or (highest, at)) if self._scale.kind == "number" else None
            return Cursor(cursor.basis, highest, at, earlier, noted, cursor.origin)
        looked_back = complete and self._outset.at >= cursor.moved_at + self._lookback
        return replace(cursor, settled=True, noted=None) if looked_back and self._ties_are_over() else cursor

    def _ties_are_over(self) -> bool:
        """A column that holds only days gets more rows with today's value until midnight."""
        if self._value is None or self._now is None:
            return self._value is not None
        grain = timedelta(days=1) if self._value.time() == time() else timedelta(seconds=1)
        return bool(self._now - grain - self._lookback >= self._value)
