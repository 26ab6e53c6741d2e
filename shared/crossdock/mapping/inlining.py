"""Writes an object's rules out as one straight function, since a call costs more than most rules' own work.

The code is made of the fragments in this package alone. What a user has written is only ever a constant in it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from crossdock.mapping.badvalue import ABSENT, BadValue

Convert = Callable[[Any], Any]
# Takes a record and its frame, which is None for the outermost record.
Read = Callable[[Any, Any], Any]

GETTER = "get = record.get if type(record) is dict else NOTHING"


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
    may_be_absent: bool = False


_chains: WeakKeyDictionary[Callable[..., Any], _Chain] = WeakKeyDictionary()


@dataclass
class _Writer:
    names: dict[str, Any] = field(default_factory=lambda: {"ABSENT": ABSENT, "BadValue": BadValue, "NOTHING": {}.get})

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


def reader(code: str, **constants: object) -> Read:
    """Of an expression in `record`, `frame` and `get`, which gives a field of the record or else None."""
    return _read(_Chain([_Fragment(code, constants)]))


def through(source: Read, steps: Sequence[Convert], source_name: str) -> Read:
    first = _reading(source)
    if first.source:  # It names its own source in an error, so it stays a call.
        first = _calling(source)
    later = (
        _chains[step].fragments[0] if step in _chains else _Fragment("{step}(v)", {"step": step}) for step in steps
    )
    return _read(_Chain([*first.fragments, *later], source_name, first.may_be_absent))


def _reading(read: Read) -> _Chain:
    return _chains.get(read) or _calling(read)


def _calling(read: Read) -> _Chain:
    return _Chain([_Fragment("{read}(record, frame)", {"read": read})], may_be_absent=True)


def _read(chain: _Chain) -> Read:
    writer = _Writer()
    failing = f"raise bad.read_from({writer.constant(chain.source)}) from None"
    read: Read = writer.function("record, frame", [*_guarded(writer.statements(chain), failing), "return v"])
    _chains[read] = chain
    return read


def builder(members: Mapping[str, Read]) -> Read:
    writer, chains = _Writer(), list(map(_reading, members.values()))
    names = list(map(writer.constant, members))
    lines = [line for at, it in enumerate(chains) for line in (f"at = {at}", *writer.statements(it), f"v{at} = v")]
    sources, fields = writer.constant([each.source for each in chains]), writer.constant(list(members))
    lines = _guarded(lines, f"raise bad.read_from({sources}[at]).under({fields}[at]) from None")
    lines.append("built = {" + ", ".join(f"{name}: v{at}" for at, name in enumerate(names)) + "}")
    lines += (f"if v{at} is ABSENT: del built[{names[at]}]" for at, each in enumerate(chains) if each.may_be_absent)
    build: Read = writer.function("record, frame", [*lines, "return built"])
    return build


def _guarded(lines: Sequence[str], failing: str) -> list[str]:
    return [GETTER, "try:", *(f" {line}" for line in lines or ["pass"]), "except BadValue as bad:", f" {failing}"]
