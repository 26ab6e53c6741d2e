"""What workers and `serve` share: running until a signal, waiting for the servers, and repeating work."""

import asyncio
import signal
from collections.abc import Awaitable, Callable

import uvloop

from crossdock.broker.consumer import pause
from crossdock.errors import AwayError, UnreachableError
from crossdock.logs import log
from crossdock.operations.setup import make_ready
from crossdock.runs.site import Site, open_site
from crossdock.settings import Settings
from crossdock_services.local.home import find_endpoints

Chore = Callable[[Site], Awaitable[None]]


async def repeat(site: Site, chore: Chore, seconds: float) -> None:
    while not site.stopping.is_set():
        try:
            await chore(site)
        except AwayError as error:
            log.warning("waiting for a server", error=str(error))
        except Exception:
            log.exception("unexpected error")
        await pause(site.stopping, seconds)


async def wait_for_servers(site: Site, prepare: Chore = make_ready) -> None:
    while not site.stopping.is_set():
        try:
            return await prepare(site)
        except UnreachableError as error:
            log.warning("waiting for a server", error=str(error))
            await pause(site.stopping, 1)
    return None


def run_process(settings: Settings, name: str, work: Chore) -> None:
    """Runs `work` with a site whose `stopping` is set by SIGTERM and SIGINT. `name` is that of its connections."""

    async def connected() -> None:
        endpoints = find_endpoints(settings)
        async with open_site(settings, endpoints.database_url, endpoints.amqp_url, name) as site:
            for each in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(each, site.stopping.set)
            await work(site)

    uvloop.run(connected())
