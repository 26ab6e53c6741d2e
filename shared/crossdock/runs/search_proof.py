"""Tells whether a search that the mapping spells out works. One that finds nothing at all shows no record's absence."""

import asyncio
from dataclasses import dataclass, field

from crossdock.connectors.writing import Calling, Outgoing, Sink, SpelledSearch
from crossdock.errors import CrossdockError
from crossdock.runs import identities
from crossdock.runs.deciding import Policy
from crossdock.runs.gate import Gate
from crossdock.store import searches
from crossdock.store.ledger import content_hash

WITNESSES = 3


@dataclass
class SearchProof:
    """A search is proven, for good, by its first hit. Until then it is tried on records that have been delivered."""

    sink: Sink
    policy: Policy
    gate: Gate
    saves: bool = True
    _works: bool | None = None
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        search = self.sink.search if isinstance(self.sink, SpelledSearch) else None
        self._lane = self.policy.step.lane_id
        self._search = content_hash((search or "").encode())
        if not search or self.policy.execution.recreate:
            self._works = True

    async def note_hit(self) -> None:
        if not self._works:
            self._works = True
            async with self.gate.connection() as db:
                if self.saves and not await searches.is_proven(db, self._lane, self._search):
                    await searches.save_proof(db, self._lane, self._search)

    async def works(self, call: Calling) -> bool | None:
        """None where nothing has been delivered to try it on. Raises the error of a search that fails."""
        async with self._turn:
            if self._works is None:
                await self._try_out(call)
        return self._works

    async def _try_out(self, call: Calling) -> None:
        async with self.gate.connection() as db:
            if await searches.is_proven(db, self._lane, self._search):
                self._works = True
                return
            delivered = await searches.last_delivered(db, self._lane, WITNESSES)
        paths = identities.paths_of(self.policy.execution)
        witnesses = [(key, it) for key, text in delivered if (it := identities.values_in(text, paths)) is not None]
        for key, values in witnesses:
            [hits] = await call(self.sink.find, [Outgoing(key, values, None, "")], False)
            if isinstance(hits, CrossdockError):
                raise hits
            if hits:
                await self.note_hit()
                return
        if witnesses and not self._works:
            self._works = False
