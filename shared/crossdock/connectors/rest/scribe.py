"""Writes values back to an API's records, with one request for each."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from crossdock import exactjson
from crossdock.connectors.context import Context
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.messages import Request
from crossdock.connectors.http.writes import send_write
from crossdock.connectors.preconditions import ChangeCheck
from crossdock.connectors.reading import Note, repeatable
from crossdock.connectors.rest.filling import carrying, filled, key_values
from crossdock.connectors.rest.session import RestProfile, connect
from crossdock.connectors.rest.settings import TARGET_ID, RestExtraction, RestWriteback
from crossdock.errors import AwayError, CrossdockError, OutageError, ThrottledError
from crossdock.mapping.admission import key_of


@asynccontextmanager
async def open_scribe(
    profile: RestProfile, extraction: RestExtraction, writeback: RestWriteback, context: Context
) -> AsyncIterator["RestScribe"]:
    async with connect(profile, context) as client:
        yield RestScribe(client, extraction, writeback)


class RestScribe:
    batch_size = 1
    locks_records = False

    def __init__(self, client: Client, extraction: RestExtraction, writeback: RestWriteback) -> None:
        self._client, self._key_fields, self._writeback = client, extraction.key, writeback
        self.timeout, self._looks, self._has_shown = client.timeout, not extraction.get, False

    async def write(self, notes: Sequence[Note]) -> list[None]:
        [note] = notes
        with repeatable():
            await send_write(self._client, carrying(self._request(note), note.fields), self._writeback.success)
        return [None]

    async def write_unless(self, notes: Sequence[Note], changed: ChangeCheck) -> list[None]:
        [note] = notes
        return [None] if note.key in await changed(await self._look(note)) else await self.write(notes)

    def _request(self, note: Note) -> Request:
        values = {**note.fields, **key_values(note.key, self._key_fields), TARGET_ID: note.target_id}
        return filled(self._writeback.request, values)

    async def _look(self, note: Note) -> dict[str, dict[str, Any]]:
        """For a mapping without `get`. The address that takes a PATCH or a PUT usually shows the record too."""
        request = self._request(note)
        if not self._looks or request.method not in ("PATCH", "PUT") or "?" in self._writeback.request:
            return {}
        try:
            document = await Document.get(self._client, replace(request, method="GET", writes=False))
            body = exactjson.decode(document.at([]) or b"null")
        except (AwayError, OutageError, ThrottledError):
            raise
        except (CrossdockError, *exactjson.UNREADABLE):  # Nothing has promised that this address can be read.
            body = None
        for record in (body, *body.values()) if isinstance(body, dict) else ():
            if isinstance(record, dict) and key_of(record, self._key_fields) == note.key:
                self._has_shown = True
                return {note.key: record}
        self._looks = self._has_shown
        return {}
