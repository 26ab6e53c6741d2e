"""Normalize turns source records into canonical entities."""

from crossdock.broker.messages import Batch, Leftover
from crossdock.runs.passing import pass_on
from crossdock.runs.site import Site
from crossdock_services.worker import Worker


async def normalize(site: Site, batch: Batch) -> Leftover:
    step = await site.step_of(batch)
    return await pass_on(site, step, batch, step.plan.normalizing, to="transform")


worker = Worker("normalize", {Batch: normalize}, at_once=3)
