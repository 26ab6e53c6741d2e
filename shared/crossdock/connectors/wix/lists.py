"""Reads Wix's lists: whole, from a time of change on, or for some ids."""

from collections.abc import AsyncGenerator, Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from crossdock.connectors.http import rawjson
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.messages import Request
from crossdock.connectors.http.records import source_record
from crossdock.connectors.http.refusals import RejectedError
from crossdock.connectors.http.walking import Walk
from crossdock.connectors.reading import Chunk, Floor, SourceRecord
from crossdock.connectors.settings import Extraction
from crossdock.connectors.wix.paging import CHECK_ADDRESS, Query
from crossdock.connectors.wix.resources import Listing, ascending
from crossdock.mapping import paths

MOST_IDS = 100


@dataclass(frozen=True)
class WixList:
    client: Client
    listing: Listing
    extraction: Extraction
    """Names its records' key and cursor."""
    filter: Mapping[str, Any] = field(default_factory=dict)
    """Holds in every read."""

    def where(self, name: str, values: Collection[str]) -> "WixList":
        return replace(self, filter={**self.filter, name: {"$in": sorted(values)}})

    async def pages(self, floor: Floor | None = None, position: Any = None) -> AsyncGenerator[Chunk]:
        listing, terms, sort = self.listing, self.filter, self.listing.sort
        if floor and listing.changed:
            terms = {**terms, listing.changed: {"$gte": _in_milliseconds(floor.value)}}
        if self.extraction.cursor and listing.changed and not sort:
            sort = ascending(listing.changed)
        has_begun = False
        try:
            async with aclosing(self._walk(Query(listing, terms, sort), position)) as pages:
                async for page in pages:
                    has_begun = True
                    yield page
        except RejectedError as error:
            if error.status != 400 or has_begun or listing.dialect != "text":
                raise
            # That dialect's order is only a precaution, and has a spelling of its own.
            async with aclosing(self._walk(Query(listing, terms), position)) as pages:
                async for page in pages:
                    yield page

    def _walk(self, query: Query, position: Any) -> AsyncGenerator[Chunk]:
        def records_in(page: Document) -> list[SourceRecord]:
            return [source_record(each, self.extraction) for each in query.elements(page)]

        steps = [query.listing.list_key]
        walk = Walk(self.client, query.request(), query.pager, records_in, steps, rechecks=True, advice=CHECK_ADDRESS)
        return walk.pages(position)

    async def find(self, values: Collection[str], name: str = "id") -> list[SourceRecord]:
        """The records that have one of these values in a unique field.

        Where Wix will not be asked so, as for a value that has not the form of an id, the whole list is searched.
        """
        wanted = set(values)
        if self.listing.dialect == "get":
            found = [record for id in sorted(wanted) if (record := await self._get(id))]
            return found + await self._picked(wanted - {str(each.key) for each in found}, name)
        try:
            return await self.where(name, wanted)._picked(wanted, name)
        except RejectedError as error:
            if error.status != 400:
                raise
        return await self._picked(wanted, name)

    async def _picked(self, wanted: set[str], name: str) -> list[SourceRecord]:
        found: dict[str, SourceRecord] = {}
        async with aclosing(self.pages()) as pages:
            while len(found) < len(wanted) and (page := await anext(pages, None)):
                named = ((each.key if name == "id" else value_in(each, name), each) for each in page.records)
                found |= {str(value): each for value, each in named if str(value) in wanted}
        return list(found.values())

    async def _get(self, id: str) -> SourceRecord | None:
        if not id.strip("."):
            return None
        try:
            answer = await Document.get(self.client, Request("GET", f"{self.listing.path}/{quote(id, safe='')}"))
        except RejectedError as error:
            if error.status in (400, 404, 405):
                return None
            raise
        record = source_record(answer.at(["order"]) or rawjson.NULL, self.extraction)
        return record if record.key == id else None


def value_in(record: SourceRecord, path: str) -> Any:
    return rawjson.value_at(record.body, paths.split(path))


def _in_milliseconds(time: str) -> str:
    return datetime.fromisoformat(time).astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
