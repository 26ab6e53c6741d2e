"""A table as a target."""

from collections.abc import Collection, Sequence

from crossdock.connectors.consignments import Columnar
from crossdock.connectors.context import Context
from crossdock.connectors.database.failures import COMMIT_SECONDS
from crossdock.connectors.database.settings import SqlExecution, column_at
from crossdock.connectors.database.writing.changes import change, is_known_as, missed
from crossdock.connectors.database.writing.destination import Destination, Row
from crossdock.connectors.database.writing.rows import Make, Shaper, rows_of
from crossdock.connectors.database.writing.transaction import BATCH_SIZE, Call
from crossdock.connectors.matches import edited_identity
from crossdock.connectors.writing import Held, Outgoing, Transactional
from crossdock.errors import CrossdockError, GoneError


class SqlSink(Columnar, Transactional):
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
        rows = rows_of(records, self._shaper.matched)
        found = await call.run(rows, writes=False)
        return [
            [] if isinstance(hits, list) and hits and self._is_blank(row) else hits
            for row, hits in zip(rows, found, strict=True)
        ]

    def _is_blank(self, row: Row | CrossdockError) -> bool:
        """Whether only empty text is sought, which any stranger may have. In the table's own key it names one row."""
        if not isinstance(row, Row) or self._match == self._id:
            return False
        return all(isinstance(each, str) and not each.strip() for each in row.sought)

    async def create(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        call = Call(self._table, self._context, self._insert)
        return await call.run(rows_of(records, self._shaper.new), writes=True)

    async def update(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        """A row that lacks the payload's `match` values is changed only if it has those that were last delivered."""
        if not self._shaper.checked or not records:
            return await self._change(records, self._shaper.changed)
        if any(column.name not in records[0].payload for column in self._shaper.checked):  # As with `missing`.
            return await self._change_known(list(records))
        answers = await self._change(records, self._shaper.changed_if_alike)
        if unlike := {at: records[at] for at, answer in enumerate(answers) if isinstance(answer, GoneError)}:
            for at, answer in zip(unlike, await self._change_known(list(unlike.values())), strict=True):
                answers[at] = answer
        return answers

    async def check(self, records: Sequence[Outgoing], creates: bool) -> list[CrossdockError | None]:
        if creates:
            return [None if isinstance(row, Row) else row for row in rows_of(records, self._shaper.new)]
        rows = rows_of(records, self._shaper.changed)
        call = Call(self._table, self._context, lambda rows: self._table.select(rows, self._id))
        found = await call.run(rows, writes=False)
        return list(map(self._objection, records, rows, found))

    def _objection(
        self, record: Outgoing, row: Row | CrossdockError, hits: list[Held] | CrossdockError
    ) -> CrossdockError | None:
        """Why the hits for a record's id are not its own row."""
        if isinstance(hits, CrossdockError):
            return hits
        assert isinstance(row, Row)
        if error := missed(self._table, row, hits):
            return error
        if self._shaper.checked and not is_known_as(record, hits[0], self._match):
            edited = edited_identity(record.payload, hits[0].record, record.known_as or (), record.target_id)
            title = self._table.columns.title
            return edited or GoneError(f"{title} has given the id {record.target_id} to another row.")
        return None

    async def _change(self, records: Sequence[Outgoing], make: Make) -> list[Held | CrossdockError]:
        call = Call(self._table, self._context, lambda rows: change(self._table, rows, self._id))
        return await call.run(rows_of(records, make), writes=True)

    async def _change_known(self, records: list[Outgoing]) -> list[Held | CrossdockError]:
        """Looks at each row first. It raises nothing, since other records of the call may have been committed."""
        try:
            found = iter(await self.check([each for each in records if each.known_as], creates=False))
            errors = [next(found) if each.known_as else None for each in records]
            own = [record for record, error in zip(records, errors, strict=True) if not error]
            changed = iter(await self._change(own, self._shaper.changed))
        except CrossdockError as error:
            return [error] * len(records)
        return [error or next(changed) for error in errors]

    async def _insert(self, rows: list[Row]) -> list[Held]:
        """A row whose id the database does not tell is looked up."""
        made = await self._table.insert(rows, self._id)
        for by in (self._id, self._match):
            untold = (at for at, held in enumerate(made) if held.record is None)
            if unknown := {at: row for at in untold if (row := rows[at].known_by(by))}:
                for at, hits in zip(unknown, await self._table.select(list(unknown.values()), self._id), strict=True):
                    made[at] = hits[0] if len(hits) == 1 else made[at]
        return made
