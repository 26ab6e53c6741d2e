"""Everything that can be known about a configuration without a server or data."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from crossdock.checking import parse
from crossdock.config.credentials import SECRET_NAME, secret_name
from crossdock.config.models import Configuration, Entry, Job, Kind, Mapping
from crossdock.connectors.protocols import Connector
from crossdock.connectors.registry import find_connector, installed
from crossdock.connectors.settings import Execution, Extraction
from crossdock.errors import ConfigurationError, Problem, UsageError, suggest
from crossdock.mapping.plan import FaultyMapping, compile_plan
from crossdock.mapping.shape import Shape
from crossdock.models import Model

M = TypeVar("M", bound=Model)


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)


def check(given: Configuration, stored: Configuration | None, known: Sequence[Problem] = ()) -> Findings:
    """Checks what is given, and the stored jobs that use any of it, and adds to the problems already known.

    Where `stored` is None the store is out of reach, and a job may name anything.
    """
    checker = _Checker({**(stored or {}), **given}, is_all=stored is not None)
    for entry in given.values():
        if entry.kind == "profile":
            checker.profile(entry)
    jobs = [each for each in checker.entries.values() if each.kind == "job"]
    for entry in jobs:
        if entry.file or given.keys() & set(references(entry.document)):
            checker.job(entry)
    for entry in given.values():
        if entry.kind == "mapping" and entry.name not in checker.used:
            checker.mapping(entry, None, None)
    explained = {(each.file, each.path): each for each in known}
    others = (each for each in checker.findings.problems if (each.file, each.path) not in explained)
    return Findings(list(dict.fromkeys([*known, *others])), checker.findings.warnings)


def references(job: Any) -> list[tuple[Kind, str]]:
    """What a job names, however faulty it is otherwise."""
    return [(kind, name) for kind, name, _ in _references(job)]


def _references(job: Any) -> Iterator[tuple[Kind, str, tuple[str | int, ...]]]:
    if not isinstance(job, dict):
        return
    yield from (("profile", job[role], (role,)) for role in ("source", "target") if isinstance(job.get(role), str))
    for index, name in enumerate(job["mappings"] if isinstance(job.get("mappings"), list) else ()):
        if isinstance(name, str):
            yield "mapping", name, ("mappings", index)


class _Checker:
    def __init__(self, entries: Configuration, is_all: bool) -> None:
        self.entries, self.findings, self._is_all = entries, Findings(), is_all
        self.used: set[str] = set()
        self._shapes: dict[str, dict[str, Shape] | None] = {}

    @staticmethod
    def _located(entry: Entry, problem: Problem, *path: str | int) -> Problem:
        return Problem((f"{entry.kind}s", entry.name, *path, *problem.path), problem.message, entry.file or "(stored)")

    def _report(self, entry: Entry, problems: Iterable[Problem], *path: str | int) -> None:
        self.findings.problems += (self._located(entry, problem, *path) for problem in problems)

    @contextmanager
    def _reporting(self, entry: Entry, *path: str | int) -> Iterator[None]:
        try:
            yield
        except ConfigurationError as error:
            self._report(entry, error.problems, *path)

    def _connector(self, entry: Entry) -> Connector | None:
        name = entry.document.get("connector") if isinstance(entry.document, dict) else None
        try:
            if not isinstance(name, str):
                raise UsageError(f"a profile is an object that names its connector. {suggest('', installed())}")
            return find_connector(name)
        except UsageError as error:
            self._report(entry, [Problem(("connector",), str(error))])
            return None

    def profile(self, entry: Entry) -> None:
        if not (connector := self._connector(entry)):
            return
        secrets = {key: name for key, value in entry.document.items() if (name := secret_name(value)) is not None}
        rule = "secret:NAME names a file in the secrets folder: letters, digits, -, _ and dots."
        self._report(entry, (Problem((k,), rule) for k, name in secrets.items() if not SECRET_NAME.fullmatch(name)))
        # Only a worker can read a secret, so the checks on its value are left to the run.
        unread = {each.alias for each in connector.profile.model_fields.values()} & secrets.keys()
        try:
            warnings = parse(connector.profile, entry.document).warnings()
            self.findings.warnings += (self._located(entry, Problem((), each)) for each in warnings)
        except ConfigurationError as error:
            self._report(entry, (each for each in error.problems if each.path[0] not in unread))

    def job(self, entry: Entry) -> None:
        with self._reporting(entry):
            parse(Job, entry.document)
        connectors: dict[str | int, Connector | None] = {}
        for kind, name, path in _references(entry.document):
            if not (named := self.entries.get((kind, name))):
                hint = suggest(name, (other for each, other in self.entries if each == kind))
                self._report(entry, [Problem(path, f'there is no {kind} "{name}". {hint}')] if self._is_all else [])
            elif kind == "profile":
                connectors[path[0]] = self._in_role(entry, named, str(path[0]))
            else:
                self.used.add(name)
                self.mapping(named, connectors.get("source"), connectors.get("target"))

    def _in_role(self, job: Entry, profile: Entry, role: str) -> Connector | None:
        connector = self._connector(profile)
        if connector and getattr(connector, role) is None:
            kind = profile.document["connector"]
            message = f'"{profile.name}" is a {kind} profile, which cannot be a {role}. Name another profile.'
            self._report(job, [Problem((role,), message)])
            return None
        return connector

    def mapping(self, entry: Entry, source: Connector | None, target: Connector | None) -> None:
        with self._reporting(entry):
            parse(Mapping, entry.document)
        if not isinstance(entry.document, dict):
            return
        shape = self._shape(entry)
        reading = source.source.extraction if source and source.source else None
        if extraction := self._block(entry, "extraction", reading, Extraction):
            self._report(entry, extraction.problems(), "extraction")
        writing = target.target.execution if target and target.target else None
        if (execution := self._block(entry, "execution", writing, Execution)) and shape:
            self._report(entry, execution.problems(shape), "execution")

    def _shape(self, entry: Entry) -> dict[str, Shape] | None:
        if entry.name not in self._shapes:
            blocks, named = entry.document, entry.document.get("entityType")
            try:
                plan = compile_plan(str(named), blocks.get("normalization"), blocks.get("transformation"))
                self._shapes[entry.name] = plan.payload_shape
            except FaultyMapping as fault:
                self._shapes[entry.name] = fault.payload_shape
                # An entityType that is missing, or not text, has been reported as such.
                self._report(
                    entry, (it for it in fault.problems if isinstance(named, str) or it.path != ("entityType",))
                )
        return self._shapes[entry.name]

    def _block(self, entry: Entry, name: str, model: type[M] | None, base: type[M]) -> M | None:
        block = entry.document.get(name, {})
        if isinstance(block, dict):
            with self._reporting(entry, name):
                return parse(model or _likeliest(base, block), block)
        return None


def _likeliest(base: type[M], block: dict[str, Any]) -> type[M]:
    """For a mapping that no job ties to a connector: the model that has most of its keys, typos and all."""
    sides = [side for name in installed() for side in (find_connector(name).source, find_connector(name).target)]
    models = [getattr(side, base.__name__.lower(), base) for side in sides]

    def keys(model: type[M]) -> set[str | None]:
        return {each.alias for each in model.model_fields.values()}

    return (
        base if block.keys() <= keys(base) else max(models, key=lambda m: (len(keys(m) & block.keys()), m is not base))
    )
