"""Delivers a batch to a sink."""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from msgspec import Raw

from crossdock.broker.messages import Batch, Failure
from crossdock.connectors.consignments import Columnar
from crossdock.connectors.payloads import Payloads
from crossdock.connectors.writing import Sink
from crossdock.errors import InDoubtError, OutageError, PermanentError, TransientError
from crossdock.logs import log
from crossdock.runs import doubts, restores
from crossdock.runs.cleared_fields import ClearedFields
from crossdock.runs.debts import debt
from crossdock.runs.deciding import CREATE_IN_DOUBT, Policy
from crossdock.runs.site import Site
from crossdock.runs.step import USUAL_BATCH, Step
from crossdock.runs.systems import SinkWriting
from crossdock.store import amendments, locks, pages
from crossdock.store.amendments import Interim
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome, Result
from crossdock.store.pages import Page
from crossdock_services.execute import triage
from crossdock_services.execute.calls import UNTRIED, Caller
from crossdock_services.execute.flow import Flow, salvaging
from crossdock_services.execute.reconciling import Errand, Reconciler
from crossdock_services.execute.triage import Rest

SAMPLE_STRIDE = 50


async def deliver(site: Site, step: Step, writing: SinkWriting, batch: Batch, rest: Rest) -> None:
    payloads = dict(zip(batch.positions, batch.records, strict=True))
    async with salvaging() as flows, site.store.connection() as db:
        await doubts.take_over(db, step.lane_id)
        sort_out = partial(_sorted_out, db, step, batch.page, payloads, writing.policy, rest)
        # Each record is judged as it is claimed. Where all of a large batch seems due, that will do.
        sample = batch.positions[::SAMPLE_STRIDE] if len(payloads) > USUAL_BATCH else []
        due = await sort_out(sample)
        is_guessed = bool(due) and len(due) == len(sample)
        if not (positions := sorted(payloads if is_guessed else due + await sort_out(payloads.keys() - sample))):
            return
        caller = Caller(writing.gate(site, db))
        try:
            async with caller.gate.entered(), writing.sink(caller.gate) as sink:
                await restores.check_deliverable(db, step, sink.can_find)
                work = Deliveries(step, payloads, sink, writing.policy.given(sink), caller, rest)
                flows.append(flow := Flow(site, step, batch.page, caller, work, sink.batch_size, sink.timeout))
                await flow.run(positions)
        except PermanentError:
            await sort_out(positions)  # What is unchanged must not be parked with the others.
            raise
        if is_guessed and caller.halt:
            flow.waiting = deque(await sort_out(flow.waiting))
    log.info("batch done", page=batch.page, done=work.done, failed=len(rest.failures), left=len(flow.waiting))
    if not isinstance(caller.halt, OutageError):
        flow.leave(rest)
    elif work.done:
        rest.defer(flow.waiting)
    else:  # Retried as a whole, a batch that stays undeliverable breaks the run off instead of parking its records.
        raise caller.halt


async def _sorted_out(
    db: Db, step: Step, page_id: int, payloads: dict[int, Raw], policy: Policy, rest: Rest, positions: Collection[int]
) -> list[int]:
    """Settles what is unchanged in one go, without the target. Doubts are judged once the sink is known."""
    if not positions:
        return []
    unjudged = replace(policy, resends_doubts=True, can_find=True)
    async with db.transaction():
        await locks.until_commit(db, locks.Lock.CLAIMING, step.lane_id)
        if not (page := await pages.lock(db, step.id, page_id)):
            return []
        due = await triage.sort_out(db, step, page, {at: payloads[at] for at in sorted(positions)}, unjudged, rest)
    return [each.position for each in due]


@dataclass
class Deliveries:
    step: Step
    payloads: dict[int, Raw]
    sink: Sink
    policy: Policy
    caller: Caller
    rest: Rest
    done: int = 0
    is_departed: bool = False
    behind: set[int] = field(default_factory=set)
    """The positions that were created with an earlier payload, and are on their way to this one."""

    def __post_init__(self) -> None:
        self._cleared = ClearedFields(self.step, self.policy.execution)

    @property
    def searches(self) -> bool:
        return bool(self.policy.execution.sought)

    async def admit(
        self, db: Db, page: Page, positions: Sequence[int], busy: set[int]
    ) -> tuple[list[Errand], list[int]]:
        """Two records that the same search would find must not both miss, and both be created."""
        self.is_departed, admitted, later = page.is_departed, [], []
        payloads = {at: self.payloads[at] for at in positions}
        due = await triage.sort_out(db, self.step, page, payloads, self.policy, self.rest)
        await self._cleared.add_to(db, due, page.is_departed)
        errands = [Errand.of(each, page.id) for each in due]
        self._unpack(errands)
        if not self.searches and not self.behind:
            return errands, []
        for errand in errands:
            if errand.sought in busy:
                later.append(errand.position)
                continue
            if errand.sought is not None:
                busy.add(errand.sought)
            errand.is_ours |= errand.position in self.behind and self.policy.execution.only is None
            admitted.append(errand)
        return admitted, later

    def _unpack(self, errands: list[Errand]) -> None:
        sought = self.policy.execution.sought
        unknown = [each for each in errands if each.target_id is None] if sought else []
        wanted = unknown if isinstance(self.sink, Columnar) else errands
        for errand, payload in zip(wanted, Payloads([each.due.payload for each in wanted]), strict=True):
            errand.payload = payload
        for errand in unknown:
            errand.seek(sought)

    def journal(self, errand: Errand) -> Result:
        return Result(errand.position, Outcome.OPEN, errand.payload_hash)

    async def do(self, errands: Sequence[Errand]) -> None:
        await Reconciler(self.sink, self.policy, self.caller, self.is_departed, self.step).reconcile(errands)

    async def conclude(self, db: Db, page: Page, errands: Sequence[Errand]) -> list[int]:
        step, unfinished = self.step, [each for each in errands if not each.result]
        results = [each.result for each in errands if each.result]
        self.done += len(results)
        await self._cleared.delivered(db, page, results)
        self.rest.owed += await triage.record(db, step, page, results, {it.position: it.response for it in errands})
        await amendments.start_over(db, step.lane_id, [each.due.key for each in unfinished if each.is_gone])
        notes = [note for each in unfinished if (note := self._interim(page, each))]
        await amendments.note(db, step.lane_id, step.run_id, page.id, notes)
        again = {each.position for each in unfinished if not each.error or isinstance(each.error, UNTRIED)}
        self.rest.failures += (self._failure(each) for each in unfinished if each.position not in again)
        return sorted(again)

    def _interim(self, page: Page, errand: Errand) -> Interim | None:
        key, target_id = errand.due.key, errand.target_id
        if errand.is_behind:
            self.behind.add(errand.position)
            owed = debt(self.step, page, Outcome.CREATED, errand.response) if self.policy.writes_back else None
            return Interim(key, errand.doubt, target_id=target_id, owed=owed)
        if not isinstance(errand.error, InDoubtError):
            return None
        seconds = math.ceil(errand.error.seconds) if errand.exists or self.policy.resends_doubts else None
        return Interim(
            key, None, errand.payload_hash, seconds, target_id if errand.exists and not errand.is_ours else None
        )

    def _failure(self, errand: Errand) -> Failure:
        assert errand.error
        if isinstance(errand.error, InDoubtError) and errand.exists:
            return Failure.of(TransientError(str(errand.error)), errand.position)
        if isinstance(errand.error, InDoubtError) and not self.policy.resends_doubts:
            cause = Failure.of(errand.error).error[:1000]
            return Failure("unknown", f"{cause} {CREATE_IN_DOUBT}", errand.position, doubt=errand.payload_hash)
        return Failure.of(errand.error, errand.position)
