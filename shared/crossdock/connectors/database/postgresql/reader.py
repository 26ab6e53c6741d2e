"""Streams a table or a query in chunks, each with its children."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import replace
from typing import Any

import asyncpg

from crossdock.connectors.context import Context
from crossdock.connectors.database.postgresql.catalog import Connection, function_call
from crossdock.connectors.database.postgresql.layout import Children, Layout, find_layout
from crossdock.connectors.database.postgresql.session import snapshot, translated
from crossdock.connectors.database.postgresql.statements import LONGEST_TERM, PIECE, Statement
from crossdock.connectors.database.settings import SqlExtraction, SqlProfile
from crossdock.connectors.reading import Chunk, Floor, SourcePaths, SourceRecord
from crossdock.keys import join_key, split_key
from crossdock.limits import BATCH_BYTES, RECORD_BYTES, too_large

SIZE, BODY, CURSOR, KEYS = range(4)

ROWS_PER_FETCH = 250

# The record, of which only the start has come if it is past the limit; its whole size; and its row.
Whole = tuple[bytes, int, asyncpg.Record]


@asynccontextmanager
async def open_reader(
    profile: SqlProfile, extraction: SqlExtraction, paths: SourcePaths, context: Context
) -> AsyncIterator["SqlReader"]:
    url = profile.url.get_secret_value()
    async with snapshot(url) as connection:
        with translated(url):
            layout = await find_layout(connection, extraction, paths)
        yield SqlReader(url, connection, extraction, layout, context)


class SqlReader:
    is_ordered = keeps_records = True

    def __init__(
        self, url: str, connection: Connection, extraction: SqlExtraction, layout: Layout, context: Context
    ) -> None:
        self.keys_are_unique, self.scale = layout.selection.unique, layout.scale
        self._url, self._connection, self._extraction, self._context = url, connection, extraction, context
        self._selection, self._children = layout.selection, layout.children
        self._first_of_order = CURSOR if self._selection.cursor else KEYS
        self._first_link = self._first_of_order + len(self._selection.order)

    def scan(self, floor: Floor | None, position: Any, size: int) -> AsyncGenerator[Chunk]:
        selection = self._selection
        if floor and self._extraction.procedure:
            called = replace(selection.relation, sql=function_call(self._extraction, floor.value))
            selection = replace(selection, relation=called)
        return self._chunks(selection.scan(floor, position), size)

    async def fetch(self, keys: Sequence[str], size: int) -> AsyncGenerator[Chunk]:
        wanted = [parts for key in keys if (parts := split_key(key, len(self._selection.keys)))]
        if not wanted:
            return
        with translated(self._url):
            as_text = not await self._can_cast(wanted)
        async with aclosing(self._chunks(self._selection.fetch(wanted, as_text), size)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _can_cast(self, keys: Sequence[Sequence[str]]) -> bool:
        """A key that is not of the column's type is no error: it is a record that does not exist."""
        await self._connection.execute("savepoint casting")
        try:
            for key, texts in zip(self._selection.keys, zip(*keys, strict=True), strict=True):
                await self._connection.execute(f"select count(k::{key.type}) from unnest($1::text[]) k", texts)
        except asyncpg.DataError:
            await self._connection.execute("rollback to savepoint casting")
            return False
        return True

    async def _chunks(self, statement: Statement, size: int) -> AsyncGenerator[Chunk]:
        await self._context.pace()
        with translated(self._url):
            async with aclosing(self._wholes(statement.sql, statement.arguments)) as stream:
                while parents := await _some(stream, size):
                    if not self._children:
                        yield self._chunk(parents)
                        continue
                    async with aclosing(self._with_children(parents)) as families:
                        while some := await _some(families, size):
                            yield self._chunk(some)

    async def _wholes(self, sql: str, arguments: Sequence[object]) -> AsyncGenerator[Whole]:
        pieces: list[bytes] = []
        async for row in self._connection.cursor(sql, *arguments, prefetch=ROWS_PER_FETCH):
            if not PIECE < (size := row[SIZE]) <= RECORD_BYTES:
                yield row[BODY], size, row
                continue
            pieces.append(row[BODY])
            if len(pieces) * PIECE >= size:
                yield b"".join(pieces), size, row
                pieces.clear()

    async def _with_children(self, parents: list[Whole]) -> AsyncGenerator[Whole]:
        async with AsyncExitStack() as stack:
            streams = [await stack.enter_async_context(aclosing(self._lists(it, parents))) for it in self._children]
            for body, size, row in parents:
                for children, stream in zip(self._children, streams, strict=True):
                    rows, more, _ = await anext(stream)
                    body, size = b"".join((body[:-1], children.label, rows, b"}")), size + len(children.label) + more
                yield body, size, row
            for stream in streams:  # Only a cursor that is read to its end is closed on the server.
                await anext(stream, None)

    def _lists(self, children: Children, parents: list[Whole]) -> AsyncGenerator[Whole]:
        links = [[row[self._first_link + link] for _, _, row in parents] for link in children.links]
        return self._wholes(children.sql, links)

    def _chunk(self, wholes: list[Whole]) -> Chunk:
        records = [
            SourceRecord(key, body, row[CURSOR])
            if size <= RECORD_BYTES
            else SourceRecord(key, b"%d %b" % (size, body[:PIECE]), row[CURSOR], too_large(size))
            for key, (body, size, row) in zip(self._keys(wholes), wholes, strict=True)
        ]
        position = list(wholes[-1][2])[self._first_of_order : self._first_link]
        return Chunk(records, None if any(len(each or "") == LONGEST_TERM for each in position) else position)

    def _keys(self, wholes: list[Whole]) -> list[str | None]:
        if (width := len(self._selection.keys)) == 1:
            return [row[KEYS] for _, _, row in wholes]
        composites = (row[KEYS : KEYS + width] for _, _, row in wholes)
        return [None if None in parts else join_key(parts) for parts in composites]


async def _some(stream: AsyncIterator[Whole], most: int) -> list[Whole]:
    """As many as fit a chunk."""
    taken, weight = [], 0
    async for whole in stream:
        taken.append(whole)
        weight += len(whole[0])
        if len(taken) == most or weight >= BATCH_BYTES:
            break
    return taken
