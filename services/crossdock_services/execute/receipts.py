"""Works out the fields that a writeback sets in one record."""

from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from crossdock import exactjson
from crossdock.connectors.reading import Note
from crossdock.mapping import paths
from crossdock.mapping.aftermath import compile_writeback
from crossdock.mapping.plan import Plan, compile_plan
from crossdock.runs.step import Step
from crossdock_services.execute.echoes import Record, leaves


class Receipts:
    def __init__(self, step: Step) -> None:
        assert step.mapping.writeback
        self._step, self._rules = step, step.mapping.writeback["fields"]
        self._may_read_entity = b"entity" in exactjson.encode(self._rules)

    def entity_of(self, raw: Record) -> Record | None:
        """Also for a record that the filter leaves out, which may be owed a writeback for an earlier version."""
        if not self._may_read_entity:
            return None
        return self._step.plan.to_canonical(raw) or self._unfiltered.to_canonical(raw)

    def fields(self, note: Note, response: Any, raw: Record, *, is_filtered: bool) -> Record:
        fields = self._step.receipt.fields(note.key, note.target_id, response, self.entity_of(raw), datetime.now(UTC))
        if not is_filtered:
            return fields
        # A field that the mapping reads may be why the record is filtered, as a status of "cancelled" is.
        return _only(fields, self._answers | (self._paths.keys() - self._step.plan.source_paths))

    def answers(self, fields: Record) -> Record:
        """Only those that hold the target's id, or a part of its reply."""
        return _only(fields, self._answers)

    @cached_property
    def _paths(self) -> dict[tuple[str, ...], str]:
        return {tuple(paths.split(name)): name for name in self._rules}

    @cached_property
    def _answers(self) -> set[tuple[str, ...]]:
        entity_type = self._step.mapping.entity_type
        each = {path: compile_writeback(entity_type, {name: self._rules[name]}) for path, name in self._paths.items()}
        return {path for path, receipt in each.items() if receipt.reads_id or receipt.reads_response}

    @cached_property
    def _unfiltered(self) -> Plan:
        mapping = self._step.mapping
        normalization = {key: value for key, value in (mapping.normalization or {}).items() if key != "filter"}
        return compile_plan(mapping.entity_type, normalization, None)


def _only(fields: Record, wanted: set[tuple[str, ...]]) -> Record:
    kept: Record = {}
    for (*parents, name), value in leaves(fields, []):
        if any((*parents, name)[: len(path)] == path for path in wanted):
            holder = kept
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = value
    return kept
