"""Tells a record that has changed only by its own writeback, which would otherwise go round for ever.

A writeback leaves in the ledger a hash of the record as it should now be. The cursor and the fields that hold
the time of writing are left out of it, since each source spells times in its own way.
"""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from crossdock import exactjson
from crossdock.mapping import paths
from crossdock.runs.step import Step
from crossdock.store import ledger


def of_record(step: Step, raw: dict[str, Any], written: dict[str, Any] | None = None) -> int:
    values = dict(_leaves(raw)) | dict(_leaves(written or {}))
    unsteady = [*step.receipt.clocks, paths.split(step.mapping.extraction.get("cursor") or "")]
    for steps in unsteady:
        values.pop(".".join(steps).casefold(), None)
    # The mapping counts, so that a change to it is sent whenever the record is next read.
    rules = step.mapping.normalization, step.mapping.transformation
    return ledger.content_hash(exactjson.encode([rules, sorted(it for it in values.items() if it[1] is not None)]))


def _leaves(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """As text, because the id "42" may come back from a column of numbers."""
    for name, value in record.items():
        path = prefix + name.casefold()
        if isinstance(value, dict):
            yield from _leaves(value, f"{path}.")
        elif isinstance(value, int | Decimal):
            yield path, str(int(value) if isinstance(value, bool) else value)
        else:
            yield path, value if value is None or isinstance(value, str) else exactjson.encode(value).decode()
