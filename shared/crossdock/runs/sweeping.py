"""Any message may be lost, so the sweep looks in the store for work that nobody is doing."""

from datetime import timedelta

from crossdock.broker import topology
from crossdock.broker.messages import Batch, Internal, Read, Repair, Reveal
from crossdock.errors import AwayError
from crossdock.logs import log
from crossdock.runs import doubts
from crossdock.runs.advancing import advance
from crossdock.runs.site import Site
from crossdock.stages import STAGES
from crossdock.store import claims, hooks, letters, locks, pages, pickups, runs, steps, tallies, workers
from crossdock.store.database import Db

# Work that is late because the queues are long is not lost. It is sent again only this much later.
BACKLOG_GRACE = timedelta(hours=1)


async def expect_later(site: Site, message: Internal, seconds: float) -> None:
    """A message that sits out a delay is not overdue."""
    due = site.overdue + timedelta(seconds=seconds)
    async with site.store.connection() as db:
        if isinstance(message, Batch):
            await pages.postpone(db, message.page, due)
        elif isinstance(message, Read):
            await steps.expect_read(db, message.step, due)
        elif isinstance(message, Reveal):
            await steps.expect_reveal(db, message.step, due)


async def sweep(site: Site) -> None:
    async with site.store.connection() as db:
        if not await locks.acquire(db, locks.Lock.SWEEP):
            return
        await doubts.take_over(db)
        if unfinished := await runs.unannounced(db, site.overdue):
            await _recover(site, db)
        for run in unfinished:
            try:
                await advance(site, db, run)
            except Exception as error:
                if isinstance(error, AwayError) or db.is_closed():
                    raise
                log.exception("unexpected error", correlationId=run)
        history = timedelta(days=site.settings.history_days)
        await runs.prune(db, history)
        await letters.prune(db, history)
        await hooks.prune(db, history)
        await pickups.prune(db, history)
        await tallies.prune(db, max(history, timedelta(days=31)))
        await workers.prune(db)


async def _recover(site: Site, db: Db) -> None:
    depths = await site.broker.depths([*map(topology.stage_queue, STAGES), topology.DEAD_QUEUE])
    grace = BACKLOG_GRACE if any(queue.messages for queue in depths) else timedelta()
    if count := await pages.unsend_overdue(db, grace):
        log.warning("sending overdue pages again", pages=count)
    for id in await steps.overdue_reads(db, grace):
        if not await locks.is_held(db, locks.Lock.STEP, id):
            await steps.unrequest_read(db, id)
    for id, file in await claims.extend_overdue(db, site.overdue):
        step = await site.step(db, id)
        await site.broker.send(Repair(correlation_id=step.run_id, job=step.job_name, step=id, file=file))
