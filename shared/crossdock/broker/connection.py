"""Connections to RabbitMQ, whose absence is always an AwayError."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import aio_pika
from aio_pika.abc import AbstractConnection
from aiormq import exceptions
from pamqp.common import FieldTable

from crossdock import urls
from crossdock.errors import RefusedError, UnreachableError

OLDEST_SERVER = (3, 13)
CONNECT_SECONDS = 10

# The client lets the last one out when the connection closes during its handshake.
LOST = (OSError, exceptions.AMQPError, exceptions.ChannelInvalidStateError, StopAsyncIteration)
NOT_LET_IN = (
    exceptions.AuthenticationError,
    exceptions.ProbableAuthenticationError,
    exceptions.ConnectionNotAllowed,
    exceptions.ChannelAccessRefused,
)


async def connect(url: str, name: str) -> AbstractConnection:
    properties: FieldTable = {"connection_name": name}
    with translated(url):
        try:
            connection = await aio_pika.connect(url, timeout=CONNECT_SECONDS, client_properties=properties)
        except exceptions.InvalidFrameError as error:
            if "Connection.OpenOk" not in str(error):  # The client drops the reason that the server gave.
                raise
            raise exceptions.AuthenticationError("the virtual host is missing, down or closed to this user") from None
    assert connection.transport
    version = str(connection.transport.connection.server_properties.get("version", ""))
    if tuple(int(part) for part in version.split(".")[:2] if part.isdecimal()) < OLDEST_SERVER:
        await close(connection)
        raise RefusedError(f"The broker is RabbitMQ {version}. Crossdock needs 3.13 or later.")
    return connection


async def close(connection: AbstractConnection) -> None:
    with suppress(*LOST):
        await asyncio.wait_for(connection.close(), CONNECT_SECONDS)


@contextmanager
def translated(url: str) -> Iterator[None]:
    server = f"RabbitMQ at {urls.place(url)}"
    try:
        yield
    except NOT_LET_IN as error:
        raise RefusedError(
            f"{server} refused: {error}. Check the user, password and virtual host in CROSSDOCK_AMQP_URL."
        ) from None
    except exceptions.ChannelPreconditionFailed as error:
        raise RefusedError(
            f"{server} refused: {error}. Delete that queue or exchange, or use a virtual host of Crossdock's own."
        ) from None
    except LOST as error:
        cause = str(error) or "no answer in time"
        raise UnreachableError(f"{server} cannot be reached: {cause}. Check that it is running.") from error
    except asyncio.CancelledError as error:
        # The client cancels what waits on a connection that closes.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise UnreachableError(f"The connection to {server} was lost.") from error
