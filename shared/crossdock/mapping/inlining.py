"""Writes an object's rules out as one straight function, since a call costs more than most rules' own work.

The code is made of the fragments in this package alone. What a user has written is only ever a constant in it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from crossdock.mapping.badvalue import ABSENT, BadValue
from crossdock.mapping.paths import checked_member

Convert = Callable[[Any], Any]
# Takes a record and its frame, which is None for the outermost record.
Read = Callable[[Any, Any], Any]

GETTER = "get = record.get if type(record) is dict else partial(checked_member, record)"
_GLOBALS: dict[str, Any] = {
    "ABSENT": ABSENT,
    "BadValue": BadValue,
    "partial": partial,
    "checked_member": checked_member,
}


@dataclass(frozen=True)
class Strand:
    """A rule taken apart. A constant has no path, and its first step gives the value."""

    path: Sequence[str]
    steps: Sequence[Convert]


Outline = Mapping[str, "Strand | Outline"]


@dataclass(frozen=True)
class _Fragment:
    """An expression, with its constants' names in braces."""

    code: str
    constants: Mapping[str, object]


@dataclass(frozen=True)
class _Chain:
    fragments: Sequence[_Fragment]
    """The first reads a value, and each other turns `v` into the next."""
    source: str = ""
    path: Sequence[str] | None = None
    """All that it reads of the record: no steps for a constant. None where it may read all, or give ABSENT."""
    steps: Sequence[Convert] = ()


_chains: WeakKeyDictionary[Callable[..., Any], _Chain] = WeakKeyDictionary()
# The builders whose members all have a path, or are such builders themselves.
_members: WeakKeyDictionary[Read, Mapping[str, Read]] = WeakKeyDictionary()


@dataclass
class _Writer:
    names: dict[str, Any] = field(default_factory=_GLOBALS.copy)

    def constant(self, value: object) -> str:
        self.names[name := f"c{len(self.names)}"] = value
        return name

    def statements(self, chain: _Chain) -> list[str]:
        return [
            "v = " + each.code.format_map({name: self.constant(value) for name, value in each.constants.items()})
            for each in chain.fragments
        ]

    def function(self, parameters: str, lines: Sequence[str]) -> Any:
        exec(_compiled("\n ".join([f"def rules({parameters}):", *lines])), self.names)
        return self.names.pop("rules")


@lru_cache(maxsize=1024)
def _compiled(source: str) -> CodeType:
    return compile(source, "<mapping>", "exec")


def converter(code: str, **constants: object) -> Convert:
    """Of an expression in `v`."""
    writer, chain = _Writer(), _Chain([_Fragment(code, constants)])
    convert: Convert = writer.function("v", [*writer.statements(chain), "return v"])
    _chains[convert] = chain
    return convert


def reader(code: str, path: Sequence[str] | None, **constants: object) -> Read:
    """Of an expression in `record`, `frame` and `get`, which gives a field of the record or else None."""
    return _read(_Chain([_Fragment(code, constants)], path=path))


def constant(value: object) -> Read:
    return _read(_Chain([_Fragment("{value}", {"value": value})], path=(), steps=[lambda _: value]))


def through(source: Read, steps: Sequence[Convert], source_name: str) -> Read:
    first = _reading(source)
    if first.source:  # It names its own source in an error, so it stays a call.
        first = _calling(source)
    later = (
        _chains[step].fragments[0] if step in _chains else _Fragment("{step}(v)", {"step": step}) for step in steps
    )
    return _read(_Chain([*first.fragments, *later], source_name, first.path, [*first.steps, *steps]))


def _reading(read: Read) -> _Chain:
    return _chains.get(read) or _calling(read)


def _calling(read: Read) -> _Chain:
    return _Chain([_Fragment("{read}(record, frame)", {"read": read})])


def _read(chain: _Chain) -> Read:
    writer = _Writer()
    failing = f"raise bad.read_from({writer.constant(chain.source)}) from None"
    read: Read = writer.function("record, frame", [GETTER, *_guarded(writer.statements(chain), failing), "return v"])
    _chains[read] = chain
    return read


def builder(members: Mapping[str, Read]) -> Read:
    writer = _ObjectWriter()
    values = writer.values(members)
    lines = [GETTER, *writer.guarded(), f"built = {writer.display(values)}"]
    calls = [name for name, read in members.items() if read not in _members and _reading(read).path is None]
    lines += (f"if {values[name]} is ABSENT: del built[{writer.constant(name)}]" for name in calls)
    build: Read = writer.function("record, frame", [*lines, "return built"])
    if members and not calls:
        _members[build] = members
    return build


def unless_empty(build: Read) -> Read:
    """For an object within another. Only one level is written out there, or the code would grow with the depth."""
    if build in _members and not any(read in _members for read in _members[build].values()):
        return build
    return lambda record, frame: build(record, frame) or ABSENT


def outline(build: Read) -> Outline:
    """Empty unless the builder's members each read one path, or are such builders themselves."""
    return {
        name: outline(read) or Strand(_chains[read].path or (), _chains[read].steps)
        for name, read in _members.get(build, {}).items()
    }


class _ObjectWriter(_Writer):
    def __init__(self) -> None:
        super().__init__()
        self._lines: list[str] = []
        self._sources: list[str] = []
        self._places: list[tuple[str, ...]] = []

    def values(self, members: Mapping[str, Read], *parents: str) -> dict[str, str]:
        """An expression for each member, which holds after the `guarded` lines."""
        return {name: self._value(read, *parents, name) for name, read in members.items()}

    def _value(self, read: Read, *place: str) -> str:
        if read in _members:
            return self.display(self.values(_members[read], *place))
        chain, at = _reading(read), len(self._places)
        self._lines += f"at = {at}", *self.statements(chain), f"v{at} = v"
        self._sources.append(chain.source)
        self._places.append(place)
        return f"v{at}"

    def display(self, values: Mapping[str, str]) -> str:
        return "{" + ", ".join(f"{self.constant(name)}: {value}" for name, value in values.items()) + "}"

    def guarded(self) -> list[str]:
        sources, places = self.constant(self._sources), self.constant(self._places)
        return _guarded(self._lines, f"raise bad.read_from({sources}[at]).under(*{places}[at]) from None")


def _guarded(lines: Sequence[str], failing: str) -> list[str]:
    return ["try:", *(f" {line}" for line in lines or ["pass"]), "except BadValue as bad:", f" {failing}"]
