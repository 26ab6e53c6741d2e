"""Work that a process repeats for as long as it runs."""

from collections.abc import Awaitable, Callable

from crossdock.broker.consumer import pause
from crossdock.errors import AwayError, UnreachableError
from crossdock.logs import log
from crossdock.operations.setup import make_ready
from crossdock.runs.site import Site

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
