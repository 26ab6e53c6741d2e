"""What execute would do with some payloads. It searches the target, and changes nothing."""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import asyncpg

from crossdock import exactjson
from crossdock.connectors.filing import AppendTarget
from crossdock.connectors.writing import Held, Outgoing, Sink
from crossdock.errors import CrossdockError, LoginError, OutageError, PermanentError, ThrottledError
from crossdock.mapping.plan import Record
from crossdock.operations.patience import Patience
from crossdock.runs.deciding import CREATE_IN_DOUBT, FILE_IN_DOUBT, Need, Policy, only_hit
from crossdock.runs.site import Site
from crossdock.runs.systems import FileWriting, Writing
from crossdock.store import ledger
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome

# An outcome, or why the record would fail.
Fate = Outcome | str


@dataclass(frozen=True)
class Forecast:
    policy: Policy
    file: AppendTarget | None = None
    sink: Sink | None = None

    async def outcomes(self, payloads: dict[str, Record], entries: Mapping[str, asyncpg.Record]) -> dict[str, Fate]:
        needs = {
            key: self.policy.decide(entries.get(key), math.inf, ledger.content_hash(exactjson.encode(payload)))
            for key, payload in payloads.items()
        }
        hits = await self._hits([Outgoing(key, payloads[key], None, "") for key in needs if needs[key] is Need.CREATE])
        fates = {key: self._fate(need, hits.get(key, [])) for key, need in needs.items()}
        due = [key for key, fate in fates.items() if fate in (Outcome.CREATED, Outcome.UPDATED)]
        return fates | await self._refusals({key: payloads[key] for key in due})

    def _fate(self, need: Need, hits: list[Held] | CrossdockError) -> Fate:
        if need in (Need.NOTHING, Need.WRITEBACK):
            return Outcome.UNCHANGED
        if need is Need.PERSON:
            return FILE_IN_DOUBT.format(file="a file") if self.file else CREATE_IN_DOUBT
        if isinstance(hits, CrossdockError):
            return str(hits)
        try:
            exists = need is not Need.CREATE or only_hit(hits) is not None
            return Outcome.FILTERED if self.policy.rules_out(exists) else Outcome.UPDATED if exists else Outcome.CREATED
        except PermanentError as error:
            return str(error)

    async def _hits(self, records: list[Outgoing]) -> dict[str, list[Held] | CrossdockError]:
        hits: dict[str, list[Held] | CrossdockError] = {}
        if not (sink := self.sink) or not sink.can_find:
            return hits
        for start in range(0, len(records), sink.batch_size):
            some = records[start : start + sink.batch_size]
            answers = await _found(sink, some)
            if halt := next((it for it in answers if isinstance(it, OutageError | LoginError)), None):
                raise halt
            hits |= zip((each.key for each in some), answers, strict=True)
        return hits

    async def _refusals(self, payloads: dict[str, Record]) -> dict[str, Fate]:
        keys = list(payloads)
        try:
            refused = await self.file.refusals(list(payloads.values())) if keys and self.file else {}
        except PermanentError as error:
            return dict.fromkeys(keys, str(error))
        return {keys[index]: reason for index, reason in refused.items()}


async def _found(sink: Sink, records: list[Outgoing]) -> list[list[Held] | CrossdockError]:
    patience = Patience()
    while True:
        try:
            answers = [it if isinstance(it, CrossdockError) else list(it) for it in await sink.find(records)]
        except CrossdockError as error:
            answers = [error] * len(records)
        if not (asked := next((it for it in answers if isinstance(it, ThrottledError)), None)):
            return answers
        await patience.sit_out(asked)


@asynccontextmanager
async def of_target(site: Site, db: Db, writing: Writing) -> AsyncIterator[Forecast]:
    if isinstance(writing, FileWriting):
        await writing.target.check()
        yield Forecast(writing.policy, file=writing.target)
        return
    async with writing.sink(writing.gate(site, db)) as sink:
        yield Forecast(writing.policy.given(sink), sink=sink)
