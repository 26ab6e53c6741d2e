"""Reads by key: for a keyed run, and for the dead letters of a replay."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from crossdock import exactjson
from crossdock.connectors.protocols import Chunk, Reader, SourceRecord
from crossdock.runs.step import Step
from crossdock.store import letterbox, runs
from crossdock.store.database import Db

GONE = "Discarded by a replay, because the record has left the source. It had failed with: "


async def by_keys(step: Step, reader: Reader, keys: list[str], done: int) -> AsyncGenerator[Chunk]:
    size = step.job.batch_size
    for start in range(done, len(keys), size):
        async with aclosing(reader.fetch(keys[start : start + size], size)) as chunks:
            async for chunk in chunks:
                yield Chunk(chunk.records, start)
        yield Chunk([], start + size)


async def by_letters(db: Db, step: Step, reader: Reader, after: int) -> AsyncGenerator[Chunk]:
    run, size = await runs.get(db, step.run_id), step.job.batch_size
    replacement = run.request.get("raw") if run else None
    while taken := await letterbox.taken(db, step.run_id, step.mapping_id, after, size):
        if replacement is not None:
            records = [SourceRecord(row["key"], exactjson.encode(replacement)) for row in taken]
        else:
            records = [SourceRecord(None, row["raw"].encode()) for row in taken if row["raw"]]
            missing = {row["key"] for row in taken if row["key"]}
            async with aclosing(reader.fetch(list(missing), size)) as chunks:
                async for chunk in chunks:
                    missing -= {record.key for record in chunk.records}
                    yield Chunk(chunk.records, after)
            await letterbox.discard_for(db, [row["id"] for row in taken if row["key"] in missing], GONE)
        after = taken[-1]["id"]
        yield Chunk(records, after)
