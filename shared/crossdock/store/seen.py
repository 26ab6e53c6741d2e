"""The table seen_keys, with which a read finds a key that comes twice, or not at all, in flat memory."""

from datetime import datetime

from crossdock.store import bulk
from crossdock.store.database import Db, array
from crossdock.store.ledger import Outcome

DELIVERED = f"lane_id = $2 and payload_hash is not null and outcome <> {Outcome.REMOVED}"
# A record that another run has dealt with since this one began may be too new for its read.
UNSEEN = "at < $3 and not exists (select from seen_keys where step_id = $1 and key = ledger.key)"


async def note(db: Db, step: int, snapshot: int, hashes: dict[str, int]) -> dict[str, tuple[int, int]]:
    """Notes the keys that are new, and gives the source hash and snapshot of those that are not."""
    shared = {"step_id": step, "snapshot": snapshot}
    if await bulk.try_copy(db, "seen_keys", shared, ("key", "source_hash"), list(hashes.items())):
        return {}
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


async def count_unseen(db: Db, step: int, lane: int, since: datetime) -> tuple[int, int]:
    """How many delivered records the step has not seen, and how many there are."""
    sql = f"select count(*) filter (where {UNSEEN}), count(*) from ledger where {DELIVERED}"
    [row] = await db.fetch(sql, step, lane, since)
    return row[0], row[1]


async def unseen(db: Db, step: int, lane: int, since: datetime, after: str, most: int) -> list[str]:
    sql = f"select key from ledger where {DELIVERED} and {UNSEEN} and key > $4 order by key limit $5"
    return [row[0] for row in await db.fetch(sql, step, lane, since, after, most)]
