"""The table ledger: per lane and key, the latest version, its outcome, and what was last delivered."""

from collections.abc import Sequence
from enum import IntEnum

import asyncpg
import msgspec
import xxhash

from crossdock.store.database import Db, array


class Outcome(IntEnum):
    """The numbers are stored."""

    OPEN = 0
    CREATED = 1
    UPDATED = 2
    UNCHANGED = 3
    REMOVED = 4
    FILTERED = 5
    FAILED = 6
    DROPPED = 7
    """Left for the next run by one that was cancelled or broken off, and not counted."""

    @property
    def word(self) -> str:
        return self.name.lower()


class Result(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What became of a position. The hash is of a payload that was delivered or, for a failure, may have been."""

    position: int
    outcome: Outcome
    payload_hash: int | None = None


SUCCESSES = (Outcome.CREATED, Outcome.UPDATED, Outcome.UNCHANGED, Outcome.REMOVED)
COUNTED = (*SUCCESSES, Outcome.FILTERED, Outcome.FAILED)

# Each key is looked up by the index, whatever the planner believes of a table that grows this fast.
LOOK_UP = """
    select key, version, source_hash, payload_hash, doubt_hash, outcome
    from unnest($2::text::text[]) as wanted(name),
         lateral (select * from ledger where lane_id = $1 and key = wanted.name limit 1) as entry"""

# A delivery's hash is kept even where a newer version has failed meanwhile: the target holds it.
WRITE = f"""
    insert into ledger as old (lane_id, run_id, version, at, key, outcome, source_hash, payload_hash, doubt_hash)
    select $1, $2, $3, now(), key, outcome, source_hash,
           case when outcome <> {Outcome.FAILED} then hash end, case when outcome = {Outcome.FAILED} then hash end
    from unnest($4::text::text[], $5::text::smallint[], $6::text::bigint[], $7::text::bigint[])
         as new(key, outcome, source_hash, hash)
    order by key collate "C"
    on conflict (lane_id, key) do update set
        payload_hash = coalesce(excluded.payload_hash, old.payload_hash),
        doubt_hash = case when excluded.payload_hash is null then coalesce(excluded.doubt_hash, old.doubt_hash) end,
        version = greatest(excluded.version, old.version),
        run_id = case when excluded.version < old.version then old.run_id else excluded.run_id end,
        at = case when excluded.version < old.version then old.at else excluded.at end,
        outcome = case when excluded.version < old.version then old.outcome else excluded.outcome end,
        source_hash = case when excluded.version < old.version then old.source_hash else excluded.source_hash end"""


def content_hash(content: bytes | msgspec.Raw) -> int:
    return xxhash.xxh3_64_intdigest(content) - (1 << 63)


async def look_up(db: Db, lane: int, keys: Sequence[str]) -> dict[str, asyncpg.Record]:
    return {row[0]: row for row in await db.fetch(LOOK_UP, lane, array(keys))} if keys else {}


async def write(db: Db, lane: int, run: str, version: int, rows: Sequence[tuple[str, int, int, int | None]]) -> None:
    """Each row is a key, its outcome, its source hash and its result's payload hash."""
    if rows:
        await db.execute(WRITE, lane, run, version, *map(array, zip(*rows, strict=True)))


async def entry(db: Db, lane: int, key: str) -> asyncpg.Record | None:
    return await db.fetchrow("select * from ledger where lane_id = $1 and key = $2", lane, key)


async def knows_mapping(db: Db, mapping: int) -> bool:
    sql = """
        select true from lanes, lateral (select from ledger where lane_id = lanes.id limit 1) as entry
        where mapping_id = $1 limit 1"""
    return bool(await db.fetchval(sql, mapping))
