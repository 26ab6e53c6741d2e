"""The table seen_keys, with which a read finds a key that comes twice without keeping all in memory."""

from crossdock.store.database import Db, array


async def note(db: Db, step: int, snapshot: int, hashes: dict[str, int]) -> dict[str, tuple[int, int]]:
    """Notes the keys that are new, and gives the source hash and snapshot of those that are not."""
    added = await db.fetchval(
        """with added as (
               insert into seen_keys (step_id, snapshot, key, source_hash)
               select $1, $2, * from unnest($3::text::text[], $4::text::bigint[])
               on conflict do nothing returning key)
           select coalesce(array_agg(key), '{}') from added""",
        step,
        snapshot,
        array(list(hashes)),
        array(list(hashes.values())),
    )
    if len(added) == len(hashes):
        return {}
    sql = "select key, source_hash, snapshot from seen_keys where step_id = $1 and key = any($2)"
    rows = await db.fetch(sql, step, list(hashes.keys() - set(added)))
    return {key: (source_hash, earlier) for key, source_hash, earlier in rows}


async def forget(db: Db, step: int) -> None:
    await db.execute("delete from seen_keys where step_id = $1", step)
