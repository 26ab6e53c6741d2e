"""Decides by the ledger what each record of a batch needs, and claims those that need delivering."""

from datetime import timedelta

from crossdock.broker.messages import Batch, Failure, Leftover
from crossdock.runs.deciding import IN_DOUBT, Policy
from crossdock.runs.settling import settle
from crossdock.runs.step import Step
from crossdock.store import claims, ledger, locks, pages
from crossdock.store.claims import Claim
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome, Result


async def claim(
    db: Db, step: Step, batch: Batch, file: str, policy: Policy, due: timedelta
) -> tuple[Claim | None, Leftover]:
    """Records whose keys another worker is delivering are put off."""
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.CLAIMING, step.lane_id)
        if not (page := await pages.lock(db, step.id, batch.page)):
            return None, Leftover()
        pairs = zip(batch.positions, batch.records, strict=True)
        wanted = {key: (at, record) for at, record in pairs if page.is_open(at) and (key := page.keys[at])}
        # Claims before the ledger: a delivery that ends in between is then seen in one or the other.
        put_off = [wanted.pop(key)[0] for key in await claims.claimed_keys(db, step.lane_id) & wanted.keys()]
        entries = await ledger.look_up(db, step.lane_id, list(wanted))
        skipped, deliveries, leftover = [], {}, Leftover(put_off=put_off)
        for key, (position, record) in wanted.items():
            payload_hash = ledger.content_hash(record)
            outcome = policy.decide(entries.get(key), page.id, payload_hash)
            if outcome is Outcome.UNCHANGED:
                skipped.append(Result(position, outcome))
            elif outcome is Outcome.FAILED:
                leftover.failures.append(in_doubt(position, payload_hash, "an earlier run's file"))
            else:
                deliveries[key] = Result(position, outcome, payload_hash)
        await settle(db, step, page, skipped)
        if not deliveries:
            return None, leftover
        return await claims.add(db, step.lane_id, step.id, page.id, file, deliveries, due), leftover


def in_doubt(position: int, payload_hash: int | None, file: str) -> Failure:
    return Failure("unknown", IN_DOUBT.format(file=file), position, doubt=payload_hash)
