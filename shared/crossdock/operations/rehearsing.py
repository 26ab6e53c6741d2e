"""A dry run: the stages' own rules, applied here in one process, with nothing delivered or stored."""

import math
import secrets
from collections import Counter
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from crossdock import exactjson
from crossdock.authoring.tracing import Fault, trace
from crossdock.broker.triggers import Trigger
from crossdock.checking import parse
from crossdock.config.models import Job, Mapping
from crossdock.connectors.reading import Chunk, Reader, SourceRecord
from crossdock.errors import AwayError, CrossdockError, PermanentError
from crossdock.mapping.plan import Record
from crossdock.runs import starting, systems
from crossdock.runs.deciding import IN_DOUBT, Policy
from crossdock.runs.reports import LetterReport, MappingReport, RunReport, total, verdict
from crossdock.runs.sifting import Sieve, Sifted
from crossdock.runs.site import Site
from crossdock.runs.step import Outset, Scope, Step
from crossdock.runs.systems import Writing
from crossdock.runs.watch import Watch
from crossdock.store import configuration, cursors, ledger, letterbox
from crossdock.store.configuration import Stored
from crossdock.store.database import Db, clock
from crossdock.store.ledger import Outcome
from crossdock.store.letterbox import Search
from crossdock.store.steps import COUNTS, LISTED_FAILURES


class DryRun(RunReport, frozen=True):
    dry_run: bool = True


async def rehearse(site: Site, trigger: Trigger) -> DryRun:
    mappings, failures = [], []
    async with site.store.connection() as db:
        await db.execute("begin")  # Finding keys that come twice takes notes in the store.
        job = await configuration.find(db, "job", trigger.job)
        for name in starting.chosen_mappings(job, trigger.mappings):
            rehearsal = Rehearsal(site, db, await _step(db, job, name, trigger), name)
            mappings.append(await rehearsal.report())
            failures += rehearsal.failures
        await db.execute("rollback")
    counts = total(mappings)
    error = "\n".join(f"{each.name}: {each.error}" for each in mappings if each.error) or None
    return DryRun(
        None,
        job.name,
        trigger.mode,
        verdict(counts, error),
        error=error,
        counts=counts,
        mappings=mappings,
        failures=failures[:LISTED_FAILURES],
    )


async def _step(db: Db, job: Stored, name: str, trigger: Trigger) -> Step:
    mapping = await configuration.find(db, "mapping", name)
    keys = starting.spelled_keys(mapping.document, trigger.keys) if trigger.keys else None
    scopes = [Scope(trigger.mode, keys, trigger.limit)]
    if trigger.mode == "replay":
        keys, failed_reads = await letterbox.peek(db, Search(job.id, keys=keys), mapping.id)
        scopes = [Scope("replay", keys, trigger.limit), *starting.reads_again(failed_reads, trigger.limit)]
    source, target = [await configuration.find(db, "profile", job.document[role]) for role in ("source", "target")]
    return Step(
        id=-secrets.randbits(62),
        run_id=trigger.correlation_id,
        job_id=job.id,
        job_name=job.name,
        job=parse(Job, job.document),
        started_at=await clock(db),
        lane_id=await configuration.existing_lane(db, job.document, name) or 0,
        source_id=source.id,
        target_id=target.id,
        mapping_id=mapping.id,
        mapping=parse(Mapping, mapping.document),
        scopes=scopes,
    )


@dataclass
class Rehearsal:
    site: Site
    db: Db
    step: Step
    name: str
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[LetterReport] = field(default_factory=list)

    async def report(self) -> MappingReport:
        error = None
        try:
            writing = await systems.writing(self.site, self.db, self.step)
            await writing.target.check()
            for snapshot, scope in enumerate(self.step.scopes):
                await self._read(scope, snapshot, writing)
        except AwayError:
            raise
        except CrossdockError as failure:
            error = str(failure)
        counts = {name: self.counts[name] for name in COUNTS}
        return MappingReport(self.name, self.step.entity_type, verdict(counts, error), counts, [], error)

    async def _read(self, scope: Scope, snapshot: int, writing: Writing) -> None:
        step, counted = self.step, 0
        reading = await systems.reading(self.site, self.db, step)
        async with reading.reader as reader:
            watch = None
            if scope.is_scan and reader.scale:
                saved = await cursors.load(self.db, step.job_id, step.lane_id, reading.extraction.cursor_basis)
                watch = Watch(reading.extraction, Outset(saved, reader.scale, step.started_at), scope.mode)
            sieve = Sieve(step, reading.extraction, watch, snapshot, step.trusts_keys(reader))
            async with aclosing(self._chunks(scope, reader, watch)) as chunks:
                async for chunk in chunks:
                    kept, _ = await sieve.sift(self.db, chunk.records, scope.room(counted))
                    await self._judge(kept, writing)
                    if (counted := counted + len(kept)) == scope.limit:
                        break
        scope.check_found(reading.extraction, counted)

    def _chunks(self, scope: Scope, reader: Reader, watch: Watch | None) -> AsyncGenerator[Chunk]:
        if scope.keys is not None:
            return reader.fetch(scope.keys, self.step.job.batch_size)
        return reader.scan(watch.floor() if watch else None, None, self.step.job.batch_size)

    async def _judge(self, records: list[Sifted], writing: Writing) -> None:
        self.counts["read"] += len(records)
        payloads = {it.key: payload for it in records if (payload := self._payload(it)) is not None and it.key}
        entries, policy = (
            await ledger.look_up(self.db, self.step.lane_id, list(payloads)),
            Policy.of(self.step, writing.execution),
        )
        outcomes = {
            key: policy.decide(entries.get(key), math.inf, ledger.content_hash(exactjson.encode(payload)))
            for key, payload in payloads.items()
        }
        refused = {key: IN_DOUBT.format(file="a file") for key, it in outcomes.items() if it is Outcome.FAILED}
        due = {key: payloads[key] for key, it in outcomes.items() if it in (Outcome.CREATED, Outcome.UPDATED)}
        refused |= await _refusals(writing, due)
        self.counts.update(outcome.word for key, outcome in outcomes.items() if key not in refused)
        for key, reason in refused.items():
            self._fail(key, Fault("execute", reason))

    def _payload(self, record: Sifted) -> Record | None:
        """None for a record that is filtered or fails, which is counted here."""
        traced = trace(self.step.plan, (), SourceRecord(record.key, record.body, error=record.error))
        if traced.error:
            self._fail(record.key, traced.error)
        self.counts["filtered"] += traced.filtered
        return traced.payload

    def _fail(self, key: str | None, fault: Fault) -> None:
        self.counts["failed"] += 1
        if len(self.failures) < LISTED_FAILURES:
            about = self.step.job_name, self.name, self.step.entity_type, key
            self.failures.append(
                LetterReport(None, *about, None, fault.stage, "permanent", fault.message, 0, None, None)
            )


async def _refusals(writing: Writing, payloads: dict[str, Record]) -> dict[str, str]:
    keys = list(payloads)
    try:
        refused = await writing.target.refusals(list(payloads.values())) if keys else {}
    except PermanentError as error:
        return dict.fromkeys(keys, str(error))
    return {keys[index]: reason for index, reason in refused.items()}
