"""Sends a step's stored work to the queues. It publishes first and notes that after, so a crash only repeats."""

from msgspec.structs import replace

from crossdock.broker.messages import Failure
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.store import locks, pages, steps
from crossdock.store.database import Db

WINDOW = 12


async def request_read(site: Site, db: Db, step: Step) -> None:
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.SENDING, step.id)
        if not (await steps.state(db, step.id)).read_requested:
            await site.broker.send(step.read_message())
            await steps.expect_read(db, step.id, site.overdue)


async def request_reveal(site: Site, db: Db, step: Step) -> None:
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.SENDING, step.id)
        if not await steps.is_reveal_expected(db, step.id):
            await site.broker.send(step.reveal_message())
            await steps.expect_reveal(db, step.id, site.overdue)


async def send_pages(site: Site, db: Db, step: Step) -> None:
    """Only a window of pages is out at once, so a slow target fills neither the broker nor memory."""
    while await _send_next(site, db, step):
        pass


async def _send_next(site: Site, db: Db, step: Step) -> bool:
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.SENDING, step.id)
        if not (page := await pages.next_to_send(db, step.id, WINDOW)):
            return False
        records, rejected = pages.unpack(page.packed), {each.position for each in page.rejections}
        positions = [at for at, outcome in enumerate(page.outcomes) if not outcome and at not in rejected]
        batch = step.batch(page.id, positions, [records[at] for at in positions])
        failures = [Failure("permanent", each.error, each.position, each.duplicate) for each in page.rejections]
        await site.broker.send(batch.failed(failures, retries=0, stage="ingest"))
        await site.broker.send(replace(batch, stage="execute") if page.is_departed else batch)
        await pages.mark_sent(db, page.id, site.overdue)
    return True
