"""Transform turns canonical entities into the target's payloads."""

from crossdock.broker.messages import Batch, Leftover
from crossdock.runs.passing import pass_on
from crossdock.runs.site import Site
from crossdock_services.worker import Worker


async def transform(site: Site, batch: Batch) -> Leftover:
    step = await site.step_of(batch)
    return await pass_on(site, step, batch, step.plan.transforming, to="execute")


worker = Worker("transform", {Batch: transform}, at_once=3)
