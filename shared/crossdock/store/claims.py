"""The table claims. A claim locks the keys being delivered, and is the journal of that delivery."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import msgspec

from crossdock.store.database import Db, array
from crossdock.store.ledger import Result

_decode = msgspec.json.Decoder(list[Result]).decode


@dataclass(frozen=True)
class Claim:
    id: int
    step: int
    page: int
    deliveries: list[Result]
    intent: Any = None
    missed: int = 0


async def add(db: Db, lane: int, step: int, page: int, file: str, by_key: dict[str, Result], due: timedelta) -> Claim:
    deliveries = list(by_key.values())
    id = await db.fetchval(
        """insert into claims (lane_id, step_id, page_id, file, keys, deliveries, deadline)
           values ($1, $2, $3, $4, $5::text::text[], $6, now() + $7) returning id""",
        lane,
        step,
        page,
        file,
        array(list(by_key)),
        msgspec.json.encode(deliveries),
        due,
    )
    return Claim(id, step, page, deliveries)


async def record_intent(db: Db, claim: Claim) -> None:
    sql = "update claims set deliveries = $2, intent = $3 where id = $1"
    await db.execute(sql, claim.id, msgspec.json.encode(claim.deliveries), claim.intent)


async def remove(db: Db, claim: Claim) -> None:
    await db.execute("delete from claims where id = $1", claim.id)


async def claimed_keys(db: Db, lane: int) -> set[str]:
    return {key for row in await db.fetch("select keys from claims where lane_id = $1", lane) for key in row[0]}


async def claimed_positions(db: Db, page: int) -> set[int]:
    rows = await db.fetch("select deliveries from claims where page_id = $1", page)
    return {result.position for row in rows for result in _decode(row[0])}


async def on_file(db: Db, file: str) -> list[Claim]:
    rows = await db.fetch("select id, step_id, page_id, deliveries, intent, missed from claims where file = $1", file)
    return [Claim(row[0], row[1], row[2], _decode(row[3]), row[4], row[5]) for row in rows]


async def extend_overdue(db: Db, due: timedelta) -> list[tuple[int, str]]:
    """The step and the file of each claim that has passed its deadline."""
    sql = "update claims set deadline = now() + $1, missed = missed + 1 where deadline < now() returning step_id, file"
    return [(row[0], row[1]) for row in await db.fetch(sql, due)]
