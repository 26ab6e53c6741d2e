"""Pays the writebacks that the ledger says are owed. Only then are their records settled."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from crossdock import exactjson
from crossdock.broker.messages import Batch, Failure
from crossdock.connectors.reading import Note, Scribe
from crossdock.errors import AwayError, CrossdockError, InDoubtError, ThrottledError, TransientError
from crossdock.runs import debts, doubts, references, systems
from crossdock.runs.settling import settle
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.store import amendments, pages
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome, Result
from crossdock.store.pages import Page
from crossdock_services.execute import echoes, triage
from crossdock_services.execute.calls import UNTRIED, Caller
from crossdock_services.execute.flow import Flow, salvaging
from crossdock_services.execute.triage import Rest

WAS_DELIVERED = "The record was delivered, and only its writeback failed. A replay repeats nothing else."


async def write_back(site: Site, step: Step, batch: Batch, rest: Rest) -> None:
    own = Rest(changed=rest.changed)
    try:
        await _write(site, step, batch, rest.owed, own)
    except AwayError:
        raise
    except ThrottledError as error:
        own.defer(rest.owed, error.seconds)
    except CrossdockError as error:  # The target has these records, so this must not break the run off.
        own = Rest(failures=[Failure.of(error, position) for position in rest.owed])
    rest.failures += (msgspec.structs.replace(it, error=f"{it.error} {WAS_DELIVERED}") for it in own.failures)
    rest.defer(own.put_off, own.wait)
    rest.unreached += own.unreached


async def _write(site: Site, step: Step, batch: Batch, positions: list[int], rest: Rest) -> None:
    async with salvaging() as flows, site.store.connection() as db:
        await doubts.take_over(db, step.lane_id)
        reading = await systems.reading(site, db, step)
        caller = Caller(reading.gate(site, db))
        async with caller.gate.entered(), reading.scribe(caller.gate) as scribe:
            work = Writebacks(step, scribe, caller, rest)
            flows.append(flow := Flow(site, step, batch.page, caller, work, scribe.batch_size, scribe.timeout))
            await flow.run(positions)
    flow.leave(rest)


@dataclass
class Payment:
    position: int
    note: Note
    outcome: Outcome
    echo: str | None
    error: CrossdockError | None = None
    sought: int | None = None


@dataclass
class Writebacks:
    step: Step
    scribe: Scribe
    caller: Caller
    rest: Rest
    _raws: list[msgspec.Raw] | None = None

    searches = False

    async def admit(
        self, db: Db, page: Page, positions: Sequence[int], busy: set[int]
    ) -> tuple[list[Payment], list[int]]:
        step, payments = self.step, []
        wanted = await triage.unclaimed(db, step, page, positions, self.rest)
        owed = await debts.owed(db, step, wanted)
        self._raws = self._raws or await pages.records(db, page.id)
        raws = {key: exactjson.decode(self._raws[wanted[key]]) for key in owed}
        ids = await references.look_up(db, step, step.plan.to_canonical, raws.values())
        for key, (debt, target_id) in owed.items():
            if debt.version > page.id:  # A newer version has been delivered since, and pays for itself.
                continue
            try:
                with ids.lent():
                    entity = step.plan.to_canonical(raws[key])
                fields = step.receipt.fields(key, target_id, debt.response, entity, datetime.now(UTC))
            except CrossdockError as error:
                self.rest.failures.append(Failure.of(error, wanted.pop(key)))
                continue
            outcome = debt.outcome if debt.version == page.id else Outcome.UNCHANGED
            echo = None if wanted[key] in self.rest.changed else echoes.expected(step, raws[key], fields)
            payments.append(Payment(wanted.pop(key), Note(key, target_id, fields), outcome, echo))
        await self._settle(db, page, [Result(at, Outcome.UNCHANGED) for at in wanted.values()])
        return payments, []

    async def _settle(self, db: Db, page: Page, results: list[Result]) -> None:
        self.rest.unreached += (each.position for each in results if each.position in self.rest.changed)
        await settle(db, self.step, page, [each for each in results if each.position not in self.rest.changed])

    def journal(self, payment: Payment) -> Result:
        return Result(payment.position, Outcome.OPEN)

    async def do(self, payments: Sequence[Payment]) -> None:
        due = [each for each in payments if each.note.fields]
        answers = await self.caller.call(self.scribe.write, [each.note for each in due], writes=False)
        for payment, error in zip(due, answers, strict=True):
            payment.error = TransientError(str(error)) if isinstance(error, InDoubtError) else error

    async def conclude(self, db: Db, page: Page, payments: Sequence[Payment]) -> list[int]:
        paid = [each for each in payments if not each.error]
        await self._settle(db, page, [Result(each.position, each.outcome) for each in paid])
        await amendments.pay(db, self.step.lane_id, {each.note.key: each.echo for each in paid})
        for each in payments:
            if each.error and not isinstance(each.error, UNTRIED):
                self.rest.failures.append(Failure.of(each.error, each.position))
        return [each.position for each in payments if isinstance(each.error, UNTRIED)]
