"""Streams a table or a query in chunks, each with its children."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from typing import Any

import asyncpg
from asyncpg.cursor import Cursor

from crossdock.connectors.protocols import Chunk, Floor, SourcePaths, SourceRecord
from crossdock.connectors.sql.catalog import Connection
from crossdock.connectors.sql.layout import Children, Layout, find_layout
from crossdock.connectors.sql.session import snapshot, translated
from crossdock.connectors.sql.settings import SqlExtraction, SqlProfile
from crossdock.connectors.sql.statements import Statement
from crossdock.keys import join_key, split_key
from crossdock.limits import BATCH_BYTES, RECORD_BYTES, too_large

SIZE, BODY, CURSOR, KEYS = range(4)

# Rows come from the server by count, not by bytes, so the sizes of the last ones say how many to ask for.
LARGEST_FETCH = 250
FIRST_PARENTS = 32


@asynccontextmanager
async def open_reader(profile: SqlProfile, extraction: SqlExtraction, paths: SourcePaths) -> AsyncIterator["SqlReader"]:
    url = profile.url.get_secret_value()
    async with snapshot(url) as connection:
        with translated(url):
            layout = await find_layout(connection, extraction, paths)
        yield SqlReader(url, connection, layout)


class SqlReader:
    def __init__(self, url: str, connection: Connection, layout: Layout) -> None:
        self.keys_are_unique, self.scale = layout.selection.unique, layout.scale
        self._url, self._connection = url, connection
        self._selection, self._children = layout.selection, layout.children
        self._first_of_order = CURSOR if self._selection.cursor else KEYS
        self._first_link = self._first_of_order + len(self._selection.order)
        self._fetch, self._parents = 2, FIRST_PARENTS

    def scan(self, floor: Floor | None, position: Any, size: int) -> AsyncGenerator[Chunk]:
        return self._chunks(self._selection.scan(floor, position), size)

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
        with translated(self._url):
            cursor = await self._connection.cursor(statement.sql, *statement.arguments)
            while rows := await self._next_rows(cursor, min(size, self._parents) if self._children else size):
                records = await self._records(rows)
                self._parents = max(1, BATCH_BYTES * len(records) // sum(len(each.body) for each in records))
                yield Chunk(records, list(rows[-1])[self._first_of_order : self._first_link])

    async def _next_rows(self, cursor: "Cursor[asyncpg.Record]", count: int) -> list[asyncpg.Record]:
        rows: list[asyncpg.Record] = []
        weight = 0
        while len(rows) < count and weight < BATCH_BYTES:
            if not (more := await cursor.fetch(min(count - len(rows), self._fetch))):
                break
            sizes = [row[SIZE] for row in more]
            self._fetch = max(1, min(self._fetch * 4, BATCH_BYTES // max(sizes), LARGEST_FETCH))
            rows += more
            weight += sum(sizes)
        return rows

    async def _records(self, rows: list[asyncpg.Record]) -> list[SourceRecord]:
        sizes, bodies = [row[SIZE] for row in rows], [row[BODY] for row in rows]
        for children in self._children:
            await self._attach(children, rows, sizes, bodies)
        return [
            SourceRecord(key, body, row[CURSOR])
            if size <= RECORD_BYTES
            else SourceRecord(key, b'{"bytes":%d}' % size, row[CURSOR], too_large(size))
            for row, key, size, body in zip(rows, self._keys(rows), sizes, bodies, strict=True)
        ]

    def _keys(self, rows: list[asyncpg.Record]) -> list[str | None]:
        if (width := len(self._selection.keys)) == 1:
            return [row[KEYS] for row in rows]
        composites = (row[KEYS : KEYS + width] for row in rows)
        return [None if None in parts else join_key(parts) for parts in composites]

    async def _attach(
        self, children: Children, rows: list[asyncpg.Record], sizes: list[int], bodies: list[bytes]
    ) -> None:
        links = [[row[self._first_link + link] for row in rows] for link in children.links]
        found = {n: (size, body) for n, size, body in await self._connection.fetch(children.sql, *links)}
        for index in range(len(rows)):
            size, body = found.pop(index + 1, (2, b"[]"))
            sizes[index] += len(children.label) + size
            if sizes[index] <= RECORD_BYTES:
                bodies[index] = b"".join((bodies[index][:-1], children.label, body, b"}"))
