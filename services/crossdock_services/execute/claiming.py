"""Decides by the ledger what each record of a batch needs, and claims those that need delivering."""

from dataclasses import dataclass
from datetime import timedelta

from crossdock.broker.messages import Batch
from crossdock.runs.deciding import decide
from crossdock.runs.settling import settle
from crossdock.runs.step import Step
from crossdock.store import claims, ledger, locks, pages
from crossdock.store.claims import Claim
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome, Result


@dataclass(frozen=True)
class Round:
    claim: Claim | None
    put_off: list[int]
    """Positions whose keys another worker is delivering."""


async def claim(db: Db, step: Step, batch: Batch, file: str, skip_unchanged: bool, due: timedelta) -> Round:
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.CLAIMING, step.lane_id)
        if not (page := await pages.lock(db, step.id, batch.page)):
            return Round(None, [])
        pairs = zip(batch.positions, batch.records, strict=True)
        wanted = {key: (at, record) for at, record in pairs if page.is_open(at) and (key := page.keys[at])}
        # Claims before the ledger: a delivery that ends in between is then seen in one or the other.
        put_off = [wanted.pop(key)[0] for key in await claims.claimed_keys(db, step.lane_id) & wanted.keys()]
        entries = await ledger.look_up(db, step.lane_id, list(wanted))
        skipped, deliveries = [], {}
        for key, (position, record) in wanted.items():
            payload_hash = ledger.content_hash(record)
            outcome = decide(entries.get(key), page.id, payload_hash, skip_unchanged)
            if outcome is Outcome.UNCHANGED:
                skipped.append(Result(position, outcome))
            else:
                deliveries[key] = Result(position, outcome, payload_hash)
        await settle(db, step, page, skipped)
        if not deliveries:
            return Round(None, put_off)
        return Round(await claims.add(db, step.lane_id, step.id, page.id, file, deliveries, due), put_off)
