"""Reads an API's records: by listing them, and by key where the mapping says how."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from crossdock.connectors.context import Context
from crossdock.connectors.http import rawjson
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.messages import Request
from crossdock.connectors.http.paging import Counted, OnePage
from crossdock.connectors.http.records import in_chunks, source_record
from crossdock.connectors.http.refusals import RejectedError
from crossdock.connectors.http.templates import template
from crossdock.connectors.http.walking import Walk
from crossdock.connectors.reading import Chunk, Floor, SourcePaths, SourceRecord
from crossdock.connectors.rest.filling import filled, key_values
from crossdock.connectors.rest.session import RestProfile, connect
from crossdock.connectors.rest.settings import CURSOR, RestExtraction
from crossdock.connectors.scale import Scale, kind_of
from crossdock.errors import PermanentError
from crossdock.keys import respell_key
from crossdock.mapping import datepatterns, paths


@asynccontextmanager
async def open_reader(
    profile: RestProfile, extraction: RestExtraction, _: SourcePaths, context: Context
) -> AsyncIterator["RestReader"]:
    async with connect(profile, context) as client:
        yield (FetchingReader if extraction.get else RestReader)(client, extraction)


class RestReader:
    is_ordered = keys_are_unique = False

    def __init__(self, client: Client, extraction: RestExtraction) -> None:
        self._client, self._extraction = client, extraction
        self._records_path = paths.split(extraction.records) if extraction.records else []
        now = datetime.now(UTC).isoformat()
        self.scale = Scale("unknown", now, client.base_url) if extraction.cursor else None

    async def scan(self, floor: Floor | None, position: Any, size: int) -> AsyncGenerator[Chunk]:
        walk = Walk(
            self._client, self._first(floor), self._extraction.paging or OnePage(), self._listed, self._rechecks
        )
        async with aclosing(walk.pages(position)) as pages:
            async for page in pages:
                for chunk in in_chunks(page, size):
                    yield chunk

    @property
    def _rechecks(self) -> bool:
        """Without a cursor, the next run finds a record that this one skipped."""
        if not isinstance(paging := self._extraction.paging, Counted):
            return False
        return bool(self._extraction.cursor) if paging.recheck is None else paging.recheck

    def _first(self, floor: Floor | None) -> Request:
        listing, parameter = template(self._extraction.listing), self._extraction.cursor_param
        if floor is None:
            return listing.without(CURSOR).fill(str)
        value = self._spelled(floor.value)
        request = listing.fill(lambda _: value)
        return request.with_parameter(parameter, value) if parameter else request

    def _spelled(self, value: str) -> str:
        if not (pattern := self._extraction.cursor_format):
            return value
        if kind_of(value) == "number":
            raise PermanentError(f'"cursorFormat" is for times, and the cursor is the number {value}. Remove that key.')
        return datepatterns.formatter(pattern)(datetime.fromisoformat(value))

    def _listed(self, page: Document) -> list[SourceRecord]:
        return [source_record(each, self._extraction) for each in page.list_at(self._records_path, "records")]


class FetchingReader(RestReader):
    keeps_records = True

    async def fetch(self, keys: Sequence[str], size: int) -> AsyncGenerator[Chunk]:
        for typed in keys:
            if (key := respell_key(typed, len(self._extraction.key))) and (records := await self._fetched(key)):
                for chunk in in_chunks(Chunk(records), size):
                    yield chunk

    async def _fetched(self, key: str) -> list[SourceRecord]:
        assert self._extraction.get
        request = filled(self._extraction.get, key_values(key, self._extraction.key))
        try:
            return self._records_for(key, await Document.get(self._client, request))
        except RejectedError as error:
            if error.is_not_found:
                return []
            raise

    def _records_for(self, key: str, answer: Document) -> list[SourceRecord]:
        """A reply that holds other records does not show that this one is gone."""
        named = self._extraction.record
        places = [paths.split(named)] if named else [[], self._records_path]
        for steps in places:
            if (text := answer.at(steps)) is None:
                continue
            is_list = text.startswith(b"[") or text == rawjson.NULL
            texts = answer.list_at(steps, "record") if is_list else [text]
            records = [source_record(each, self._extraction) for each in texts]
            wanted = [each for each in records if each.key == key]
            if wanted or not records:
                return wanted
        raise answer.lacks(f"record with this {', '.join(self._extraction.key)}", places[0], "record")
