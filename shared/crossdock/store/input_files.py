"""The tables input_files and file_keys: which files a lane has read, and which of them last had each key."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import asyncpg

from crossdock.store import bulk
from crossdock.store.database import Db, array

# A step has dealt with its records unless it left some out, or parked some that a second try may deliver.
IS_DEALT_WITH = """
    (read_in is null or exists (
        select from steps where id = read_in and status not in ('queued', 'running', 'cancelled') and not abandoned
        and not exists (
            select from dead_letters letter
            where letter.lane_id = $1 and closed_at is null and key is not null and letter.run_id = steps.run_id
              and category = 'transient')))"""


class Version(NamedTuple):
    """Where a record stands among the other versions of its key."""

    rank: int
    cursor: str | None


async def of_lane(db: Db, lane: int) -> list[asyncpg.Record]:
    """`known_under` is the hash of the mapping with which all of a file's records have been dealt with."""
    sql = f"""
        select stamp, rank, pattern, was_read, read_in, case when {IS_DEALT_WITH} then mapping_hash end as known_under
        from input_files where lane_id = $1"""
    return await db.fetch(sql, lane)


async def add(db: Db, lane: int, pattern: str, ranks: Mapping[str, int]) -> None:
    sql = """
        insert into input_files (lane_id, pattern, stamp, rank) select $1, $2, * from unnest($3::text[], $4::bigint[])
        on conflict (lane_id, stamp) do update set pattern = excluded.pattern"""
    if ranks:
        await db.execute(sql, lane, pattern, list(ranks), list(ranks.values()))


async def remove(db: Db, lane: int, stamps: Collection[str]) -> None:
    if stamps:
        await db.execute("delete from input_files where lane_id = $1 and stamp = any($2)", lane, list(stamps))


async def confirm(db: Db, lane: int, stamps: Collection[str]) -> None:
    """Makes files known for good, since the history of the step that read them will be pruned."""
    if stamps:
        sql = "update input_files set read_in = null where lane_id = $1 and stamp = any($2)"
        await db.execute(sql, lane, list(stamps))


async def mark_read(db: Db, lane: int, stamps: Collection[str], step: int, mapping_hash: int) -> None:
    sql = """
        update input_files set was_read = true, read_in = $3, mapping_hash = $4
        where lane_id = $1 and stamp = any($2)"""
    if stamps:
        await db.execute(sql, lane, list(stamps), step, mapping_hash)


async def read_again(db: Db, lane: int) -> None:
    """Has the next run read all of the lane's files. An older one still does not undo a newer."""
    await db.execute("update input_files set read_in = null, mapping_hash = null where lane_id = $1", lane)


async def forget(db: Db, lane: int, keys: Sequence[str] | None) -> None:
    """For keys that the ledger forgets, or all of them. Any file may then deliver those."""
    await db.execute("delete from file_keys where lane_id = $1 and ($2::text[] is null or key = any($2))", lane, keys)
    await (db.execute("delete from input_files where lane_id = $1", lane) if keys is None else read_again(db, lane))


async def versions(db: Db, lane: int, keys: Sequence[str]) -> dict[str, Version]:
    sql = """
        select key, rank, cursor from unnest($2::text::text[]) as wanted(name),
            lateral (select * from file_keys where lane_id = $1 and key = wanted.name limit 1) as found"""
    return {row[0]: Version(row[1], row[2]) for row in await db.fetch(sql, lane, array(keys))} if keys else {}


async def try_adding_versions(db: Db, lane: int, newest: Mapping[str, Version]) -> bool:
    """The quick way for many keys that are all new. Returns whether they were."""
    rows = [(key, *version) for key, version in newest.items()]
    return await bulk.try_copy(db, "file_keys", {"lane_id": lane}, ("key", "rank", "cursor"), rows)


async def save_versions(db: Db, lane: int, newest: Mapping[str, Version]) -> None:
    sql = """
        insert into file_keys (lane_id, key, rank, cursor)
        select $1, * from unnest($2::text::text[], $3::text::bigint[], $4::text::text[])
        on conflict (lane_id, key) do update set rank = excluded.rank, cursor = excluded.cursor"""
    if newest:
        await db.execute(sql, lane, array(list(newest)), *map(array, zip(*newest.values(), strict=True)))
