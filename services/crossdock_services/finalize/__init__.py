"""Finalize files dead letters, closes steps, saves cursors, announces runs, sweeps and notifies."""

from crossdock.broker import topology
from crossdock.broker.messages import Advance, FailedMessage, FailedRecords, FailedStep
from crossdock.runs.advancing import advance
from crossdock.runs.site import Site
from crossdock.runs.sweeping import sweep
from crossdock_services import telling
from crossdock_services.finalize.filing import file_message, file_records, file_step
from crossdock_services.worker import Worker


async def finalize(site: Site, message: Advance) -> None:
    async with site.store.connection() as db:
        await advance(site, db, message.correlation_id)


worker = Worker(
    "finalize",
    {Advance: finalize, FailedRecords: file_records, FailedStep: file_step, FailedMessage: file_message},
    at_once=4,
    other_queues=[topology.DEAD_QUEUE],
    chores=[sweep, *telling.CHORES],
)
