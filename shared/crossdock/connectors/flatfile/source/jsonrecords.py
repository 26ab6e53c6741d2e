"""The records of a JSON file, and of one with a JSON record on each line."""

from collections.abc import Iterator, Sequence
from io import TextIOWrapper
from typing import Any

import ijson

from crossdock import exactjson, limits
from crossdock.connectors.flatfile.source.contents import BOM, LONGEST, TOO_LONG, Content, Unreadable
from crossdock.connectors.flatfile.source.wishes import Flawed, Found, Wishes, loosely
from crossdock.errors import suggest
from crossdock.mapping import paths

OPENS, CLOSES = ("start_map", "start_array"), ("end_map", "end_array")
DEEPEST = 10_000
NO_OBJECT = "it is not a JSON object. Correct the file, or extraction.records."
TOO_DEEP = f"it is {limits.TOO_DEEP}. Flatten it."


def line_records(content: Content, wishes: Wishes) -> Iterator[Found]:
    for number, line in enumerate(content.lines(), 1):
        if text := line.lstrip(BOM).strip().strip("\x1a"):
            yield _line_record(text, f"line {number}", wishes)


def _line_record(text: str, place: str, wishes: Wishes) -> Found:
    try:
        value = exactjson.decode(text)
    except RecursionError:
        return Flawed({"$line": text[:1000]}, place, TOO_DEEP)
    except (ValueError, ArithmeticError) as error:
        return Flawed({"$line": text[:1000]}, place, f"{error}. Put one JSON object on each line.")
    if type(value) is not dict:
        return Flawed({"$line": text[:1000]}, place, NO_OBJECT)
    if text.count("{") + text.count("[") > limits.NESTING and limits.is_too_deep(value):
        return Flawed({name: it for name, it in value.items() if not isinstance(it, dict | list)}, place, TOO_DEEP)
    fields: Found = wishes.names.respelled(value)
    return fields


def records(content: Content, wishes: Wishes) -> Iterator[Found]:
    steps = paths.split(wishes.extraction.records) if wishes.extraction.records else []
    with content.text() as text:
        walk = Walk(text, wishes)
        try:
            for kind, value in walk.events:
                yield from walk.down(kind, value, steps)
        except (ijson.JSONError, ArithmeticError) as error:
            if walk.is_empty:
                return
            cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
            words = " ".join(cause.replace("(right here) ------^", "").split())
            raise Unreadable(f"is not valid JSON after {walk.count:,} records: {words}. Correct it.") from None
    walk.check_found(steps)


class Walk:
    """Holds one record at a time. It is also the parser's file, which is how it knows of an endless value."""

    def __init__(self, text: TextIOWrapper, wishes: Wishes) -> None:
        self._text, self._wishes, self._pending = text, wishes, 0
        self._missed: tuple[str, list[str]] | None = None
        self.count, self.is_empty, self._is_found = 0, True, False
        self.events: Iterator[tuple[str, Any]] = ijson.basic_parse(self, multiple_values=True)

    def read(self, size: int) -> bytes:
        text = self._text.read(size and max(size, self._pending // 8))  # The parser reads a long text from its start.
        self._pending, self.is_empty = self._pending + len(text), self.is_empty and not text.strip()
        if self._pending > LONGEST:
            raise Unreadable(f"has a value that {TOO_LONG}. If it holds the records, name them in extraction.records.")
        return text.encode()

    def down(self, kind: str, value: Any, steps: Sequence[str]) -> Iterator[Found]:
        if kind != "start_array":
            yield from self._within(kind, value, steps)
            return
        self._is_found = self._is_found or not steps
        for kind, value in self.events:
            if kind == "end_array":
                return
            yield from self._within(kind, value, steps)

    def check_found(self, steps: Sequence[str]) -> None:
        if self._missed and not self._is_found:
            step, names = self._missed
            raise Unreadable(f'has no "{step}" on the path "{paths.join(steps)}". {suggest(step, names)}')

    def _within(self, kind: str, value: Any, steps: Sequence[str]) -> Iterator[Found]:
        if not steps:
            self._is_found = True
            yield from [self._record(kind, value)] if kind != "null" else ()
        elif kind == "start_map":
            yield from self._members(steps)
        elif kind != "null":
            self._missed = steps[0], []
            self._skip(kind)

    def _members(self, steps: Sequence[str]) -> Iterator[Found]:
        names: list[str] = []
        is_there = False
        while (event := next(self.events))[0] != "end_map":
            kind, value = next(self.events)
            if loosely(event[1]) == loosely(steps[0]):
                is_there = True
                yield from self.down(kind, value, steps[1:])
            else:
                names = [*names[:99], event[1][:80]]
                self._skip(kind)
        if not is_there:
            self._missed = steps[0], names

    def _record(self, kind: str, value: Any) -> Found:
        self.count, self._pending, self._is_deep = self.count + 1, 0, False
        record, place = self._value(kind, value, 1), f"record {self.count}"
        if type(record) is not dict:
            return Flawed({"$value": record}, place, NO_OBJECT)
        self._wishes.names.respelled(record)
        return Flawed(record, place, TOO_DEEP) if self._is_deep else record

    def _value(self, kind: str, value: Any, depth: int) -> Any:
        if kind not in OPENS:
            return value
        if depth > limits.NESTING:
            self._is_deep = True
            return self._skip(kind)
        members, elements = {}, []
        while (event := next(self.events))[0] not in CLOSES:
            if kind == "start_map":
                members[event[1]] = self._value(*next(self.events), depth + 1)
            else:
                elements.append(self._value(*event, depth + 1))
        return members if kind == "start_map" else elements

    def _skip(self, kind: str) -> None:
        depth = int(kind in OPENS)
        while depth:
            kind, self._pending = next(self.events)[0], 0
            depth += (kind in OPENS) - (kind in CLOSES)
            if depth > DEEPEST:
                raise Unreadable(f"is {limits.TOO_DEEP}. Flatten it.")
