"""A table as a target."""

from collections.abc import Collection, Sequence

from crossdock.connectors.consignments import Columnar
from crossdock.connectors.context import Context
from crossdock.connectors.database.failures import COMMIT_SECONDS
from crossdock.connectors.database.settings import SqlExecution, column_at
from crossdock.connectors.database.writing.changes import change
from crossdock.connectors.database.writing.destination import Destination, Row
from crossdock.connectors.database.writing.rows import Shaper, rows_of
from crossdock.connectors.database.writing.transaction import BATCH_SIZE, Call
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import CrossdockError


class SqlSink(Columnar):
    batch_size = BATCH_SIZE
    timeout = COMMIT_SECONDS
    is_idempotent = False

    def __init__(self, table: Destination, execution: SqlExecution, fields: Collection[str], context: Context) -> None:
        self._table, self._context = table, context
        held = set(table.columns.each_named(fields, "the payload"))
        id = table.columns.each_named(execution.id or (), "execution.id")
        paths = (path if path in fields else column_at(path) for path in execution.match or ())
        implied = next((key for key in (table.primary_key, id) if key and held.issuperset(key)), ())
        self._match = table.columns.each_named(paths, "execution.match") or implied
        self._id = id or table.primary_key or self._match
        self._shaper = Shaper(table.columns, table.primary_key, self._match, self._id)
        self.can_find = bool(self._match)

    async def find(self, records: Sequence[Outgoing]) -> Sequence[Sequence[Held] | CrossdockError]:
        call = Call(self._table, self._context, lambda rows: self._table.select(rows, self._id))
        return await call.run(rows_of(records, self._shaper.matched), writes=False)

    async def create(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        call = Call(self._table, self._context, self._insert)
        return await call.run(rows_of(records, self._shaper.new), writes=True)

    async def update(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        call = Call(self._table, self._context, lambda rows: change(self._table, rows, self._id))
        return await call.run(rows_of(records, self._shaper.changed), writes=True)

    async def _insert(self, rows: list[Row]) -> list[Held]:
        """A row whose id the database does not tell is looked up."""
        made = await self._table.insert(rows, self._id)
        for by in (self._id, self._match):
            untold = (at for at, held in enumerate(made) if held.record is None)
            if unknown := {at: row for at in untold if (row := rows[at].known_by(by))}:
                for at, hits in zip(unknown, await self._table.select(list(unknown.values()), self._id), strict=True):
                    made[at] = hits[0] if len(hits) == 1 else made[at]
        return made
