"""Which workers are alive, and what waits for them."""

from crossdock.broker import topology
from crossdock.broker.publisher import Depth
from crossdock.checking import parse
from crossdock.config.models import Job
from crossdock.runs.site import Site
from crossdock.stages import STAGES
from crossdock.store import configuration, workers
from crossdock.store.workers import Worker


async def live_workers(site: Site) -> list[Worker]:
    async with site.store.connection() as db:
        return await workers.connected(db)


async def queues(site: Site) -> list[Depth]:
    """AMQP cannot list queues, so the delay queues are those that the jobs' settings name."""
    async with site.store.connection() as db:
        retries = [parse(Job, job.document).retry for job in await configuration.each(db, "job")]
    delays = sorted({*topology.USUAL_DELAYS, *(delay for retry in retries for delay in retry.delays)})
    names = [*map(topology.stage_queue, STAGES), topology.DEAD_QUEUE, *map(topology.retry_queue, delays)]
    return await site.broker.depths(dict.fromkeys(names))
