"""Gathers the profiles, mappings and jobs of some files, with ${NAME} filled in."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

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
            _add(loaded.entries, _filled(read_json(path), (), environment, problems), str(path), problems)
        except ConfigurationError as error:
            problems += error.problems
        loaded.problems += (replace(problem, file=str(path)) for problem in problems)
    return loaded


def received(document: Any) -> Loaded:
    """What a file would hold, sent over HTTP."""
    entries: Configuration = {}
    problems: list[Problem] = []
    try:
        _add(entries, _filled(document, (), None, problems), SENT, problems)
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


def _filled(value: Any, route: Route, environment: Mapping[str, str] | None, problems: list[Problem]) -> Any:
    def fill(match: re.Match[str]) -> str:
        if match[0] == "$${":
            return "${"
        if environment is None:
            problems.extend([Problem(route, NOT_FILLED)] if match[1] else [])
            return match[0]
        if not match[1]:
            problems.append(Problem(route, "${ starts a variable, written ${NAME}. For the text itself, write $${."))
        elif match[1] not in environment:
            problems.append(Problem(route, f"the environment variable {match[1]} is not set. Export it first."))
        return environment.get(match[1] or "", match[0]).encode(errors="replace").decode()

    if isinstance(value, str):
        return VARIABLE.sub(fill, value)
    if isinstance(value, list):
        return [_filled(each, (*route, index), environment, problems) for index, each in enumerate(value)]
    if isinstance(value, dict):
        return {VARIABLE.sub(fill, k): _filled(v, (*route, k), environment, problems) for k, v in value.items()}
    return value
