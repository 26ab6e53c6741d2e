"""Gathers the profiles, mappings and jobs of some files, with ${NAME} filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from crossdock import limits
from crossdock.checking import parse
from crossdock.config.files import json_files, read_json
from crossdock.config.models import KINDS, NAME_RULE, Configuration, Entry, File, is_name
from crossdock.errors import ConfigurationError, Problem

VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_][A-Za-z0-9_]*)\})?")

SENT = "(request)"
NOT_FILLED = (
    "has a ${VARIABLE}, which the server never fills. Write the value itself, *** to keep a stored credential, "
    "or $${ for a plain ${."
)
TOO_LARGE = "with its variables filled, the file is larger than the limit of 8 MiB. Split it, or shorten them."

Route = tuple[str | int, ...]


@dataclass
class Loaded:
    entries: Configuration = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    is_remote: bool = False
    """It came over HTTP, from someone who may not have what this machine has."""


def load(paths: Sequence[Path], environment: Mapping[str, str]) -> Loaded:
    loaded = Loaded()
    for path in json_files(paths):
        problems: list[Problem] = []
        try:
            _add(loaded.entries, Filling(environment, problems).filled(read_json(path)), str(path), problems)
        except ConfigurationError as error:
            problems += error.problems
        loaded.problems += (replace(problem, file=str(path)) for problem in problems)
    return loaded


def received(document: Any) -> Loaded:
    """What a file would hold, sent over HTTP."""
    entries: Configuration = {}
    problems: list[Problem] = []
    try:
        _add(entries, Filling(None, problems).filled(document), SENT, problems)
    except ConfigurationError as error:
        problems += error.problems
    return Loaded(entries, [replace(problem, file=SENT) for problem in problems], is_remote=True)


def escaped(value: Any) -> Any:
    """As it must be written to be read as it is."""
    if isinstance(value, dict):
        return {escaped(key): escaped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(escaped, value))
    return value.replace("${", "$${") if isinstance(value, str) else value


def _add(entries: Configuration, document: Any, file: str, problems: list[Problem]) -> None:
    for kind in KINDS:
        section = document.get(f"{kind}s") if isinstance(document, dict) else None
        for name, value in section.items() if isinstance(section, dict) else ():
            if not is_name(name):
                problems.append(Problem((f"{kind}s", name), f"a name {NAME_RULE}"))
            elif earlier := entries.get((kind, name)):
                problems.append(Problem((f"{kind}s", name), f"{earlier.file} has this name too. Rename one."))
            else:
                entries[kind, name] = Entry(kind, name, value, file)
    parse(File, document)


@dataclass
class Filling:
    """Of one document. Without an environment, no variable may stand in it."""

    environment: Mapping[str, str] | None
    problems: list[Problem]
    room: int = limits.CONFIGURATION_BYTES

    def filled(self, value: Any, route: Route = ()) -> Any:
        if isinstance(value, str):
            return self._text(value, route)
        if isinstance(value, list):
            return [self.filled(each, (*route, index)) for index, each in enumerate(value)]
        return self._object(value, route) if isinstance(value, dict) else value

    def _object(self, given: dict[str, Any], route: Route) -> dict[str, Any]:
        filled: dict[str, Any] = {}
        for key, value in given.items():
            name, member = self._text(key, route), self.filled(value, (*route, key))
            if filled.get(name, member) != member:
                self.problems.append(
                    Problem((*route, key), "with variables filled, this key stands twice. Rename one.")
                )
            filled[name] = member
        return filled

    def _text(self, text: str, route: Route) -> str:
        faults: dict[str, None] = {}
        self._take(len(text))
        filled = VARIABLE.sub(lambda match: self._value(match, faults), text)
        self.problems += (Problem(route, fault) for fault in faults)
        return filled

    def _value(self, match: re.Match[str], faults: dict[str, None]) -> str:
        name = match[1]
        if match[0] == "$${":
            return "${"
        if self.environment is None:
            faults |= {NOT_FILLED: None} if name else {}
        elif not name:
            faults["${ starts a variable, written ${NAME}. For the text itself, write $${."] = None
        elif name not in self.environment:
            faults[f"the environment variable {name} is not set. Export it first."] = None
        else:
            self._take(len(value := self.environment[name].encode(errors="replace")) - len(match[0]))
            return value.decode()
        return match[0]

    def _take(self, size: int) -> None:
        self.room -= size
        if self.room < 0:
            raise ConfigurationError([Problem((), TOO_LARGE)])
