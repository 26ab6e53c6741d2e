"""Changing rows that are there, one for each record."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from crossdock.connectors.database.failures import RefusalError
from crossdock.connectors.database.fitting import fit, is_same
from crossdock.connectors.database.writing.destination import Destination, Row, Some, skipped
from crossdock.connectors.matches import resembles
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import CrossdockError, GoneError, PermanentError
from crossdock.keys import split_key
from crossdock.mapping.admission import key_part


def parts_of(key: str, by: Some) -> list[str]:
    """Of a key or a target id, one for each column."""
    if not by or not (parts := split_key(key, len(by))):
        raise PermanentError(
            f"{key} is not a value of the columns that identify a row ({_names(by) or 'none'}). "
            "If those have changed, run `crossdock ledger forget` for this mapping."
        )
    return parts


async def change(table: Destination, rows: Sequence[Row], id: Some) -> list[Held | CrossdockError]:
    updated = await table.update(rows, id) if rows[0].columns else [[] for _ in rows]
    if set(map(len, updated)) == {1}:
        return [hits[0] for hits in updated]
    for row, hits in zip(rows, updated, strict=True):
        if len(hits) > 1:
            raise RefusalError(str(missed(table, row, hits)))
    # A trigger may have skipped a row that is there. To call that one gone would create it a second time.
    untouched = [row for row, hits in zip(rows, updated, strict=True) if not hits]
    found = iter(await table.select(untouched, id) if untouched else ())
    return [hits[0] if hits else _left(table, row, next(found)) for row, hits in zip(rows, updated, strict=True)]


def _left(table: Destination, row: Row, hits: list[Held]) -> Held | CrossdockError:
    return missed(table, row, hits) or (skipped(table.columns) if differs(row, hits[0]) else hits[0])


def missed(table: Destination, row: Row, hits: list[Held]) -> CrossdockError | None:
    """Why these hits are not the one row that was sought."""
    if len(hits) == 1:
        return None
    whose = f"whose {_names(row.by)} is {', '.join(map(str, row.sought))}"
    if not hits:
        return GoneError(f"{table.columns.title} has no row {whose}. It was deleted, or its key was changed.")
    return PermanentError(
        f"{table.columns.title} has several rows {whose}, so none was changed. "
        "Remove the extra rows, or identify rows by columns that are unique."
    )


def is_known_as(record: Outgoing, held: Held, match: Some) -> bool:
    """Whether a row has the values that identify the record, as it was last delivered or as it is now."""
    if not record.known_as or not held.record:  # Then nothing tells a renamed record from another.
        return True
    now = {path: key_part(record.payload, path) for path in record.known_as}
    forms = [record.known_as] if None in now.values() else [record.known_as, now]
    return any(all(_has(held.record, path, value, match) for path, value in form.items()) for form in forms)


def _has(row: dict[str, Any], path: str, value: Any, columns: Some) -> bool:
    stored = key_part(row, path)
    with suppress(PermanentError):
        if any(is_same(stored, fit(value, column), column) for column in columns if column.name == path):
            return True
    return resembles(value, stored)


def differs(row: Row, held: Held) -> bool:
    pairs = zip(row.columns, row.values, strict=True)
    return not held.record or not all(is_same(held.record.get(it.name), value, it) for it, value in pairs)


def _names(columns: Some) -> str:
    return ", ".join(each.name for each in columns)
