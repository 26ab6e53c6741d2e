"""Hands a target's connection from one batch to the next. A login and a cold catalog cost as much as 500 rows."""

import asyncio
from functools import partial

from crossdock.connectors.database.postgresql.catalog import Connection

KEPT_SECONDS = 1

Place = tuple[asyncio.AbstractEventLoop, str]

_spares: dict[Place, tuple[Connection, asyncio.Task[None]]] = {}


def leave(url: str, connection: Connection) -> None:
    """It is closed unless someone takes it soon, and at the latest with the event loop."""
    if earlier := take(url):
        earlier.terminate()
    place, wait = (asyncio.get_running_loop(), url), asyncio.create_task(asyncio.sleep(KEPT_SECONDS))
    wait.add_done_callback(partial(_expire, place))
    _spares[place] = connection, wait


def take(url: str) -> Connection | None:
    """The server may have closed it meanwhile."""
    if not (spare := _spares.pop((asyncio.get_running_loop(), url), None)):
        return None
    spare[1].cancel()
    return spare[0]


def _expire(place: Place, wait: asyncio.Task[None]) -> None:
    if place in _spares and _spares[place][1] is wait:
        _spares.pop(place)[0].terminate()
