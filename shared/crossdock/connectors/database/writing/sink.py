"""A table as a target."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from crossdock.connectors.context import Context
from crossdock.connectors.database.failures import COMMIT_SECONDS
from crossdock.connectors.database.fitting import fit
from crossdock.connectors.database.settings import SqlExecution, column_at
from crossdock.connectors.database.writing.changes import change, picked
from crossdock.connectors.database.writing.destination import Destination, Row, Some
from crossdock.connectors.database.writing.transaction import BATCH_SIZE, Call
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import CrossdockError, PermanentError

UNKNOWN_ROW = (
    "The record was delivered before, but nothing tells which row it became. Give the table a primary key, or name "
    "columns that are never null in execution.id or execution.match."
)


class SqlSink:
    batch_size = BATCH_SIZE
    timeout = COMMIT_SECONDS
    is_idempotent = False

    def __init__(self, table: Destination, execution: SqlExecution, fields: Collection[str], context: Context) -> None:
        self._table, self._context = table, context
        self._columns_of = lru_cache(256)(lambda names: table.columns.each_named(names, "the payload"))
        held = set(self._columns_of(tuple(fields)))
        id = table.columns.each_named(execution.id or (), "execution.id")
        paths = (path if path in fields else column_at(path) for path in execution.match or ())
        implied = next((key for key in (table.primary_key, id) if key and held.issuperset(key)), ())
        self._match = table.columns.each_named(paths, "execution.match") or implied
        self._id = id or table.primary_key or self._match
        self.can_find = bool(self._match)

    async def find(self, records: Sequence[Outgoing]) -> Sequence[Sequence[Held] | CrossdockError]:
        call = Call(self._table, self._context, lambda rows: self._table.select(rows, self._id))
        return await call.run(records, self._matched, writes=False)

    async def create(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        return await Call(self._table, self._context, self._insert).run(records, self._new, writes=True)

    async def update(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        call = Call(self._table, self._context, lambda rows: change(self._table, rows, self._id))
        return await call.run(records, self._changed, writes=True)

    async def _insert(self, rows: list[Row]) -> list[Held]:
        """A row whose id the database does not tell is looked up."""
        made = await self._table.insert(rows, self._id)
        for by in (self._id, self._match):
            untold = (at for at, held in enumerate(made) if held.record is None)
            if unknown := {at: row for at in untold if (row := rows[at].known_by(by))}:
                for at, hits in zip(unknown, await self._table.select(list(unknown.values()), self._id), strict=True):
                    made[at] = hits[0] if len(hits) == 1 else made[at]
        return made

    def _matched(self, record: Outgoing) -> Row:
        return Row(self._match, tuple([fit(record.payload.get(each.name), each) for each in self._match]))

    def _new(self, record: Outgoing) -> Row:
        columns, values = self._fitted(self._given(record))
        if not columns:
            raise PermanentError("The payload has no fields. Give the mapping a rule that holds for this record.")
        return Row((), (), columns, values)

    def _changed(self, record: Outgoing) -> Row:
        row = self._matched(record) if record.target_id is None else picked(record.target_id, self._id)
        if not row.by or None in row.sought:
            raise PermanentError(UNKNOWN_ROW)
        payload = self._given(record)
        for column, value in zip(row.by, row.sought, strict=True):
            # An identity column refuses to be set, even to what it is.
            if column.name in payload and fit(payload[column.name], column) == value:
                del payload[column.name]
        return Row(row.by, row.sought, *self._fitted(payload))

    def _given(self, record: Outgoing) -> dict[str, Any]:
        """A null in the primary key leaves that column to the database."""
        payload = dict(record.payload)
        for column in self._table.primary_key:
            if payload.get(column.name) is None:
                payload.pop(column.name, None)
        return payload

    def _fitted(self, payload: dict[str, Any]) -> tuple[Some, list[Any]]:
        columns = self._columns_of(tuple(payload))
        return columns, list(map(fit, payload.values(), columns))
