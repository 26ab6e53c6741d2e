"""Appends a batch to a file: claim, write down the intent, write, settle.

Whoever holds the file's lock knows that any claim on it was abandoned, and repairs it first.
"""

from dataclasses import replace

from crossdock import exactjson
from crossdock.broker.messages import Batch, Failure, Leftover
from crossdock.connectors.filing import AppendTarget
from crossdock.errors import AwayError, CrossdockError, InDoubtError, PermanentError, ThrottledError
from crossdock.logs import log
from crossdock.runs.deciding import Policy
from crossdock.runs.settling import settle, settle_failures
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.runs.systems import Writing
from crossdock.store import claims, locks, pages
from crossdock.store.claims import Claim
from crossdock.store.database import Db
from crossdock_services.execute import claiming

FILE_WAIT_SECONDS = 2
MOST_REPAIRS = 3


async def append(site: Site, db: Db, step: Step, writing: Writing, batch: Batch) -> Leftover:
    target = writing.target
    await take_file(site, db, target, target.file)
    claim, leftover = await claiming.claim(
        db, step, batch, target.file, Policy.of(step, writing.execution), site.overdue
    )
    if not claim:
        return leftover
    try:
        claim, failures = await _write(db, target, claim, batch)
    except CrossdockError as error:
        if not isinstance(error, InDoubtError | AwayError):
            await claims.remove(db, claim)
        raise
    await _settle_whole(db, step, claim, target.file)
    log.info("batch done", page=batch.page, delivered=len(claim.deliveries), failed=len(failures), file=target.file)
    return Leftover(leftover.failures + failures, leftover.put_off)


async def _write(db: Db, target: AppendTarget, claim: Claim, batch: Batch) -> tuple[Claim, list[Failure]]:
    records = dict(zip(batch.positions, batch.records, strict=True))
    async with target.open() as file:
        draft = await file.draft([exactjson.decode(records[each.position]) for each in claim.deliveries])
        failures = [Failure.of(PermanentError(why), claim.deliveries[i].position) for i, why in draft.refused.items()]
        written = [each for index, each in enumerate(claim.deliveries) if index not in draft.refused]
        claim = replace(claim, deliveries=written, intent=draft.intent)
        if written:
            await claims.record_intent(db, claim)
            await file.append(draft)
    return claim, failures


async def _lock_file(db: Db, file: str) -> None:
    """For as long as the connection is held."""
    if not await locks.acquire(db, locks.Lock.FILE, file, seconds=FILE_WAIT_SECONDS):
        raise ThrottledError(f"Another worker is writing {file}.")


async def give_up_repairs(site: Site, db: Db, file: str) -> None:
    """A file that stays out of reach must not hold its run, and the job's later runs, for ever."""
    await _lock_file(db, file)
    for claim in await claims.on_file(db, file):
        if claim.missed >= MOST_REPAIRS:
            step = await site.step(db, claim.step)
            await _park_in_doubt(site, db, step, claim, file) if claim.intent else await claims.remove(db, claim)


async def take_file(site: Site, db: Db, target: AppendTarget, file: str) -> None:
    await _lock_file(db, file)
    for claim in await claims.on_file(db, file):
        step = await site.step(db, claim.step)
        found = await target.repair(file, claim.intent) if claim.intent else "absent"
        log.warning("repaired an interrupted append", file=file, found=found, records=len(claim.deliveries))
        if found == "whole":
            await _settle_whole(db, step, claim, file)
        elif found == "absent":
            await claims.remove(db, claim)
        else:
            await _park_in_doubt(site, db, step, claim, file)
        await site.broker.nudge(step.run_id, step.job_name)


async def _settle_whole(db: Db, step: Step, claim: Claim, file: str) -> None:
    async with db.transaction():
        if page := await pages.lock(db, step.id, claim.page):
            await settle(db, step, page, claim.deliveries, file)
        await claims.remove(db, claim)


async def _park_in_doubt(site: Site, db: Db, step: Step, claim: Claim, file: str) -> None:
    """Filed here, with the claim's removal: while they waited in the queue, a retry could write them again."""
    failures = [claiming.in_doubt(each.position, each.payload_hash, file) for each in claim.deliveries]
    failed = step.batch(claim.page, [], []).failed(failures, retries=0, stage="execute")
    async with db.transaction():
        if page := await pages.lock(db, step.id, claim.page):
            await settle_failures(db, step, page, failed)
        await claims.remove(db, claim)
    await site.broker.send(failed)
