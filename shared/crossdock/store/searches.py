"""What the store knows of a lane's search: whether it has ever found a record, and what it should find."""

from crossdock.store.database import Db
from crossdock.store.ledger import Outcome


async def is_proven(db: Db, lane: int, search: int) -> bool:
    return bool(await db.fetchval("select search_proof = $2 from lanes where id = $1", lane, search))


async def save_proof(db: Db, lane: int, search: int) -> None:
    await db.execute("update lanes set search_proof = $2 where id = $1", lane, search)


async def last_delivered(db: Db, lane: int, count: int) -> list[tuple[str, str]]:
    """The key and the identity of the records that were delivered last, and have not been removed."""
    sql = f"""
        select key, identity from ledger
        where lane_id = $1 and identity <> '' and payload_hash is not null and outcome <> {Outcome.REMOVED}
        order by at desc limit $2"""
    return [(row[0], row[1]) for row in await db.fetch(sql, lane, count)]
