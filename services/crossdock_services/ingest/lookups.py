"""Reads by key: for a keyed run, and for the dead letters of a replay."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

import asyncpg

from crossdock import exactjson
from crossdock.connectors.reading import Chunk, Reader, SourceRecord
from crossdock.keys import key_fields
from crossdock.mapping.admission import key_of
from crossdock.runs.step import Step
from crossdock.store import letterbox, runs
from crossdock.store.database import Db

GONE = "Discarded by a replay, because the record has left the source. It had failed with: "


async def by_keys(step: Step, reader: Reader, keys: list[str], done: int) -> AsyncGenerator[Chunk]:
    size = step.job.batch_size
    for start in range(done, len(keys), size):
        async with aclosing(reader.fetch(keys[start : start + size], size)) as chunks:
            async for chunk in chunks:
                yield Chunk(chunk.records)
        yield Chunk([], start + size)


async def by_letters(db: Db, step: Step, reader: Reader, after: int) -> AsyncGenerator[Chunk]:
    run, fields = await runs.get(db, step.run_id), key_fields(step.mapping.extraction)
    edited = run.request.get("raw") if run else None
    while taken := await letterbox.taken(db, step.run_id, step.mapping_id, after, step.job.batch_size):
        keys: dict[int, str] = {}
        for letter in taken:
            if letter["key"] and letter["key_fields"] == fields and edited is None:
                keys[letter["id"]] = letter["key"]
            elif record := await _stored(db, letter, fields, edited):
                # If the record fails again under the same key, that renews this letter and undoes this.
                await letterbox.supersede(db, [letter["id"]])
                if record.key and edited is None:
                    keys[letter["id"]] = record.key
                else:
                    yield Chunk([record])
        missing = set(keys.values())
        async with aclosing(reader.fetch(list(missing), step.job.batch_size)) as chunks:
            async for chunk in chunks:
                missing -= {record.key for record in chunk.records}
                yield Chunk(chunk.records)
        same = [letter for letter in taken if letter["key_fields"] == fields and letter["id"] in keys]
        await letterbox.discard_for(db, [it["id"] for it in same if it["key"] in missing], GONE)
        await letterbox.supersede(db, [it["id"] for it in same if it["lane_id"] != step.lane_id])
        after = taken[-1]["id"]
        yield Chunk([], after)


async def _stored(
    db: Db, letter: asyncpg.Record, fields: list[str], edited: dict[str, Any] | None
) -> SourceRecord | None:
    """The letter's record, under the key that it has today. None where it was too large to keep."""
    if edited is not None:
        key = letter["key"] if letter["key_fields"] == fields else None
        return SourceRecord(key or key_of(edited, fields), exactjson.encode(edited), stands_for=letter["source_hash"])
    if (raw := await letterbox.raw(db, letter["id"])) is None:
        return None
    try:
        return SourceRecord(key_of(exactjson.decode(raw), fields), raw.encode())
    except ValueError:
        return None
