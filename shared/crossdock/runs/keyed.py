"""Reads the records of a keyed run."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from crossdock.connectors.reading import Chunk, Fetcher, Reader


def by_keys(reader: Reader, keys: list[str], position: Any, size: int) -> AsyncGenerator[Chunk]:
    if isinstance(reader, Fetcher):
        return _fetched(reader, keys, position or 0, size)
    return _picked(reader, set(keys), position, size)


async def _fetched(reader: Fetcher, keys: list[str], done: int, size: int) -> AsyncGenerator[Chunk]:
    for start in range(done, len(keys), size):
        async with aclosing(reader.fetch(keys[start : start + size], size)) as chunks:
            async for chunk in chunks:
                yield Chunk(chunk.records)
        yield Chunk([], start + size)


async def _picked(reader: Reader, keys: set[str], position: Any, size: int) -> AsyncGenerator[Chunk]:
    async with aclosing(reader.scan(None, position, size)) as chunks:
        async for chunk in chunks:
            yield Chunk([record for record in chunk.records if record.key in keys], chunk.position)
