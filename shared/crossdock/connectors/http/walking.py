"""Reads a list page by page, to its true end, from a position that is small and can be stored."""

from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from xxhash import xxh3_64_hexdigest

from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.messages import Request
from crossdock.connectors.http.paging import Counted, Pager, Spot
from crossdock.connectors.http.refusals import RejectedError
from crossdock.connectors.reading import Chunk, SourceRecord

MOST_EMPTY_PAGES = 1000
STORED_LANDMARKS = 8
CHECK_PAGING = 'Compare the names in "paging" with the API\'s documentation.'
AFTER_FULL_PAGE = (
    'The page before it was full, so records may be unread. If the API ends its lists so, page by "nextUrl" or "link".'
)


class LoopGuard(msgspec.Struct):
    """Brent's method: it notices a cycle of any length, and remembers only two values."""

    last: str | None = None
    mark: str | None = None
    count: int = 0

    def has_met(self, value: str) -> bool:
        met = value in (self.last, self.mark)
        self.last, self.count = value, self.count + 1
        if self.count.bit_count() == 1:
            self.mark = value
        return met


class Trail(msgspec.Struct):
    spot: Spot = None
    has_ended: bool = False
    spots: LoopGuard = msgspec.field(default_factory=LoopGuard)
    contents: LoopGuard = msgspec.field(default_factory=LoopGuard)
    empty_pages: int = 0
    latest: int = 0
    """How many records the latest page held, of those that held any."""
    longest: int = 0
    back: int | None = None
    """A page to read again before going on."""
    earlier: list[str] = []
    """Some records of the page before the latest, at which reading backwards can stop."""
    landmarks: list[str] = []
    """Some records of the latest page."""


@dataclass
class Walk:
    """Where pages are counted, a record that leaves an earlier page makes the next one slide onto it, unread.

    With `rechecks`, each page is therefore followed by a look back, as far as the first record that is known.
    """

    client: Client
    first: Request
    pager: Pager
    records_in: Callable[[Document], list[SourceRecord]]
    rechecks: bool = False
    advice: str = CHECK_PAGING
    """What to do about a list that would never end."""
    _trail: Trail = field(default_factory=Trail)
    _before: set[str] = field(default_factory=set)
    _lately: set[str] = field(default_factory=set)

    async def pages(self, position: Any) -> AsyncGenerator[Chunk]:
        """One request and one chunk at a time, of any size."""
        trail = self._trail = msgspec.convert(position, Trail) if position else Trail()
        self._before, self._lately = set(trail.earlier), set(trail.landmarks)
        public = self.client.base_url + self.first.target
        while trail.back is not None or not trail.has_ended:
            records = await (self._go_on() if trail.back is None else self._look_back(trail.back))
            is_secret = isinstance(trail.spot, str) and self.client.mask.finds(trail.spot, public)
            yield Chunk(records, None if is_secret else msgspec.to_builtins(trail))

    async def _read(self, spot: Spot) -> tuple[Document, list[SourceRecord]]:
        page = await Document.get(self.client, self.pager.request(self.first, spot))
        return page, self.records_in(page)

    async def _go_on(self) -> list[SourceRecord]:
        trail = self._trail
        try:
            page, records = await self._read(trail.spot)
        except RejectedError as error:
            if error.status not in (404, 416) or not isinstance(trail.spot, int):
                raise
            if not self._seems_over():
                raise RejectedError(f"{error} {AFTER_FULL_PAGE}", error.status) from None
            trail.has_ended = True
            return []
        following = self.pager.following(trail.spot, page, len(records))
        names = list(map(_name, records))
        self._guard(page, names, following)
        self._plan_look_back(names)
        trail.spot, trail.has_ended = following, following is None
        if records:
            trail.latest, trail.longest = len(records), max(trail.longest, len(records))
        return records

    def _seems_over(self) -> bool:
        """Whether the latest page was a short one. The first may be short only of what was asked for."""
        trail = self._trail
        if not isinstance(self.pager, Counted) or not trail.latest:
            return False
        return trail.latest < (self.pager.size if trail.contents.count == 1 else trail.longest)

    def _guard(self, page: Document, names: list[str], following: Spot) -> None:
        trail = self._trail
        trail.empty_pages = 0 if names else trail.empty_pages + 1
        if following is None:
            return
        if trail.spots.has_met(_digest([str(following)])):
            raise page.error(f"leads to a page that was read before, so the list would never end. {self.advice}")
        if names and trail.contents.has_met(_digest(sorted(names))):
            raise page.error(f"repeats an earlier page, so the API ignores which page is asked for. {self.advice}")
        if trail.empty_pages >= MOST_EMPTY_PAGES:
            raise page.error(f"is the last of {MOST_EMPTY_PAGES:,} empty pages in a row. {self.advice}")

    def _plan_look_back(self, names: list[str]) -> None:
        trail = self._trail
        if not self.rechecks:
            return
        if isinstance(trail.spot, int) and (names or not self._seems_over()):
            trail.back = self._page_before(trail.spot, trail.latest)
        self._before, self._lately = self._lately, set(names)
        trail.earlier, trail.landmarks = trail.landmarks, names[:: -max(1, len(names) // STORED_LANDMARKS)]

    async def _look_back(self, spot: int) -> list[SourceRecord]:
        _, records = await self._read(spot)
        named = [(_name(each), each) for each in records]
        is_known = any(name in self._before for name, _ in named)
        self._trail.back = None if is_known else self._page_before(spot, len(records) or self._trail.latest)
        return [record for name, record in named if name not in self._before and name not in self._lately]

    def _page_before(self, spot: int, count: int) -> int | None:
        assert isinstance(self.pager, Counted)
        return max(self.pager.first, spot - self.pager.stride(count)) if spot > self.pager.first else None


def _name(record: SourceRecord) -> str:
    return xxh3_64_hexdigest(record.key.encode() if record.key else record.body)


def _digest(texts: Iterable[str]) -> str:
    return xxh3_64_hexdigest(" ".join(texts).encode())
