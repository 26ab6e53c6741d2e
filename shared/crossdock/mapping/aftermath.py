"""The blocks whose rules read no source record: `writeback` and `missing`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from crossdock.entities import ENTITIES
from crossdock.errors import ConfigurationError, PermanentError
from crossdock.mapping import budget, paths
from crossdock.mapping.badvalue import BadValue, FieldError
from crossdock.mapping.conventions import Conventions
from crossdock.mapping.kinds import Kind, Struct, struct_of
from crossdock.mapping.rules import compile_fields
from crossdock.mapping.scope import Compiled, Known, Read, Scope
from crossdock.mapping.shape import Shape
from crossdock.mapping.site import Site

Record = dict[str, Any]


@dataclass(frozen=True)
class Receipt:
    """A compiled `writeback`."""

    reads_response: bool
    reads_id: bool
    clocks: frozenset[tuple[str, ...]]
    """The paths of the fields that hold the time of the writeback."""
    _build: Read

    def fields(self, key: str, target_id: str | None, response: Any, entity: Record | None, now: datetime) -> Record:
        if self.reads_id and target_id is None:
            raise PermanentError(
                "The writeback reads targetId, and the target gave none. Say where the id is, as with "
                "execution.createdId, for later records. For this one, write it by hand and discard the dead letter."
            )
        given = {"key": key, "targetId": target_id, "response": response, "entity": entity, "now": _spelled(now)}
        return _built(self._build, given, "writeback")


@dataclass(frozen=True)
class Farewell:
    """A compiled `missing`."""

    shape: dict[str, Shape]
    _build: Read

    def payload(self, key: str, now: datetime) -> Record:
        return _built(self._build, {"key": key, "now": _spelled(now)}, "missing")


def compile_writeback(entity_type: str, fields: Mapping[str, object]) -> Receipt:
    """Raises ConfigurationError with every problem, by its path within `fields`."""
    model = ENTITIES.get(name := entity_type.strip().lower())
    entity = model and struct_of(model, f"the {name} entity")
    names: dict[str, Kind] = {"targetId": str, "response": None, "entity": entity, "key": str, "now": datetime}
    whole, reads = _compiled(fields, Struct("a writeback", names, ()))
    clocks = (path for path, rule in fields.items() if "now" in _compiled({path: rule}, Struct("", names, ()))[1])
    return Receipt(
        "response" in reads, "targetId" in reads, frozenset(tuple(paths.split(path)) for path in clocks), whole.read
    )


def compile_missing(fields: Mapping[str, object]) -> Farewell:
    """Raises ConfigurationError with every problem, by its path within `fields`."""
    whole, _ = _compiled(fields, Struct("a record that has left the source", {"key": str, "now": datetime}, ()))
    assert isinstance(whole.known.shape, dict)
    return Farewell(whole.known.shape, whole.read)


def _compiled(fields: Mapping[str, object], given: Struct) -> tuple[Compiled, set[str]]:
    site, scope = Site(), Scope(Known(given, origin=()), Conventions(), "field")
    compiled = compile_fields(fields, scope, site)
    for path in site.references:
        site.at(*path).report('"ref" is for normalization and transformation. Remove it here.')
    if site.problems:
        raise ConfigurationError(site.problems)
    return compiled, {path[0] for path in scope.reads}


def _spelled(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _built(build: Read, given: Record, block: str) -> Record:
    budget.renew()
    try:
        built: Record = build(given, None)
    except BadValue as bad:
        raise FieldError(bad.under(block, "fields")) from None
    return built
