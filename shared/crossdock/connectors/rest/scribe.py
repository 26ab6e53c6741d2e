"""Writes values back to an API's records, with one request for each."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from crossdock.connectors.context import Context
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import send_write
from crossdock.connectors.reading import Note, repeatable
from crossdock.connectors.rest.filling import carrying, filled, key_values
from crossdock.connectors.rest.session import RestProfile, connect
from crossdock.connectors.rest.settings import TARGET_ID, RestExtraction, RestWriteback


@asynccontextmanager
async def open_scribe(
    profile: RestProfile, extraction: RestExtraction, writeback: RestWriteback, context: Context
) -> AsyncIterator["RestScribe"]:
    async with connect(profile, context) as client:
        yield RestScribe(client, extraction.key, writeback.request)


class RestScribe:
    batch_size = 1

    def __init__(self, client: Client, key_fields: Sequence[str], request: str) -> None:
        self._client, self._key_fields, self._request = client, key_fields, request
        self.timeout = client.timeout

    async def write(self, notes: Sequence[Note]) -> list[None]:
        [note] = notes
        values = {**note.fields, **key_values(note.key, self._key_fields), TARGET_ID: note.target_id}
        with repeatable():
            await send_write(self._client, carrying(filled(self._request, values), note.fields))
        return [None]
