"""A read-only snapshot of a user's database, with the driver's errors put into Crossdock's terms."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import asyncpg

from crossdock import urls
from crossdock.connectors.context import Context
from crossdock.connectors.sql.catalog import Connection
from crossdock.connectors.sql.settings import SqlProfile
from crossdock.errors import CrossdockError, PermanentError, TransientError

CONNECT_SECONDS = 15
STATEMENT_SECONDS = 600

# SQLSTATE classes: connection, rollback, resources, object in use, operator intervention, system error.
PASSING = ("08", "40", "53", "55", "57", "58")

BEGIN = """
    begin isolation level repeatable read read only;
    set local datestyle to iso;
    set local intervalstyle to iso_8601;
    set local cursor_tuple_fraction to 1"""


@asynccontextmanager
async def snapshot(url: str) -> AsyncIterator[Connection]:
    with translated(url):
        connection = await _connect(url)
    try:
        with translated(url):
            await connection.execute(BEGIN)
        yield connection
    finally:
        connection.terminate()


async def _connect(url: str) -> Connection:
    settings = {"application_name": "crossdock source"}
    try:
        return await asyncpg.connect(
            url, timeout=CONNECT_SECONDS, command_timeout=STATEMENT_SECONDS, server_settings=settings
        )
    except (asyncpg.PostgresError, ValueError, FileNotFoundError) as error:
        if isinstance(error, asyncpg.PostgresError) and (error.sqlstate or "").startswith(PASSING):
            raise
        raise PermanentError(
            f"The database at {urls.place(url)} cannot be used: {error}. Correct the profile's url."
        ) from None


async def probe(profile: SqlProfile, context: Context) -> str:
    url = profile.url.get_secret_value()
    async with snapshot(url) as connection:
        return f"PostgreSQL {connection.get_server_version().major} answers at {urls.place(url)}."


@contextmanager
def translated(url: str) -> Iterator[None]:
    try:
        yield
    except asyncpg.PostgresError as error:
        raise _refusal(urls.place(url), error) from error
    except (OSError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
        cause = str(error) or "no answer in time"
        raise TransientError(
            f"The database at {urls.place(url)} cannot be reached: {cause}. "
            "Check that it is running, and the profile's url."
        ) from error


def _refusal(place: str, error: asyncpg.PostgresError) -> CrossdockError:
    fields = error.as_dict()
    state, reason = error.sqlstate or "", fields.get("message") or str(error)
    if state.startswith(PASSING):
        return TransientError(f"The database at {place} is not available: {reason}.")
    fix = fields.get("hint") or "Correct the mapping's extraction."
    return PermanentError(f"The database at {place} refused the query: {reason}. {fix}")
