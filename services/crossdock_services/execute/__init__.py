"""Execute delivers payloads to the target, each of them once."""

import asyncio
from weakref import WeakValueDictionary

from crossdock.broker.messages import Batch, Leftover, Repair
from crossdock.errors import AwayError, CrossdockError, ThrottledError
from crossdock.logs import log
from crossdock.runs import systems
from crossdock.runs.site import Site
from crossdock_services.execute.appends import append, give_up_repairs, take_file
from crossdock_services.worker import Worker

_turns: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()


async def execute(site: Site, batch: Batch) -> Leftover:
    # A step's batches take turns in the order of their arrival, which keeps a file in the source's order.
    async with _turns.setdefault(batch.step, asyncio.Lock()):
        step = await site.step_of(batch)
        async with site.store.connection() as db:
            leftover = await append(site, db, step, await systems.writing(site, db, step), batch)
    await site.broker.nudge(step.run_id, step.job_name)
    return leftover


async def repair(site: Site, message: Repair) -> None:
    step = await site.step_of(message)
    async with site.store.connection() as db:
        try:
            await take_file(site, db, (await systems.writing(site, db, step)).target, message.file)
        except (AwayError, ThrottledError):
            raise
        except CrossdockError as error:  # The sweep asks again, so this spends no retry.
            log.warning("cannot repair an interrupted append", error=str(error))
            await give_up_repairs(site, db, message.file)


worker = Worker("execute", {Batch: execute, Repair: repair}, at_once=4)
