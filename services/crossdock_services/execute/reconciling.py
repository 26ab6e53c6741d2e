"""Brings records to a sink: finds those that it may have, and then creates or updates each."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from crossdock import exactjson, limits
from crossdock.connectors.consignments import Columnar, Consignment
from crossdock.connectors.payloads import Payloads
from crossdock.connectors.writing import Held, Outgoing, Sink
from crossdock.errors import CrossdockError, DeclinedError, GoneError, PermanentError, TransientError
from crossdock.keys import uuid5
from crossdock.mapping.admission import key_part
from crossdock.runs.deciding import OUTRUN, Policy, is_outrun, only_hit
from crossdock.runs.step import Step
from crossdock.store import ledger
from crossdock.store.ledger import Outcome, Result, content_hash
from crossdock_services.execute.calls import Caller
from crossdock_services.execute.triage import Due

T = TypeVar("T")

ANY_PAYLOAD = 0
"""In place of a hash, where the target may hold any of several payloads."""

TAKEN = (
    "The record {key} has been delivered to the one that this matches at the target, which cannot stand for both. "
    "Make them one record or tell them apart, or leave one out with normalization.filter. If that record is "
    "no longer wanted, run `crossdock ledger forget` for its key."
)


class Errand(msgspec.Struct):
    """One record on its way. In the end it has a result, an error, or neither: then it must go round again."""

    due: Due
    position: int
    payload_hash: int
    exists: bool
    target_id: str | None = None
    payload: Any = None
    """Decoded, where a search or the sink needs that."""
    doubt: int | None = None
    is_ours: bool = False
    """If the target has it, that is by a create of ours that got no answer."""
    is_outrun: bool = False
    sought: int | None = None
    was_found: bool = False
    is_gone: bool = False
    is_behind: bool = False
    """That create went through, with an earlier payload."""
    result: Result | None = None
    response: Any = None
    error: CrossdockError | None = None

    @classmethod
    def of(cls, due: Due, version: int) -> "Errand":
        errand = cls(due, due.position, due.payload_hash, due.exists)
        if (entry := due.entry) is not None:
            errand.target_id = entry["target_id"]
            if (doubt := entry["doubt_hash"]) is not None:
                errand.doubt = ANY_PAYLOAD if entry["doubts_differ"] else doubt
                errand.is_ours, errand.is_outrun = not due.exists, is_outrun(entry, version, due.payload_hash)
        return errand

    def seek(self, paths: Sequence[str]) -> None:
        if None not in (values := [key_part(self.payload, path) for path in paths]):
            self.sought = content_hash(exactjson.encode(values).lower())

    @property
    def is_done(self) -> bool:
        return bool(self.result or self.error or self.is_behind)

    def learn(self, held: Held) -> None:
        if held.target_id is not None and held.target_id != self.target_id:
            self.target_id = limits.trim_reason(str(held.target_id))
        self.response = self.response if held.record is None else held.record

    def adopt(self) -> None:
        """The target holds what the create in doubt made."""
        if self.doubt == self.payload_hash:
            self.end(Outcome.CREATED, self.payload_hash)
        else:
            self.is_behind = True

    def end(self, outcome: Outcome, payload_hash: int | None) -> None:
        self.result = Result(self.position, outcome, payload_hash, self.target_id)


@dataclass(frozen=True)
class Reconciler:
    sink: Sink
    policy: Policy
    caller: Caller
    is_departed: bool
    step: Step

    async def reconcile(self, errands: Sequence[Errand]) -> None:
        if self.sink.can_find:
            await self._find([each for each in errands if each.target_id is None])
        open = [each for each in errands if not each.is_done]
        if judged := [each for each in open if each.is_outrun or self.is_departed or self.policy.execution.only]:
            for each in judged:
                self._judge(each)
            open = [each for each in open if not each.is_done]
        updates = [each for each in open if each.exists]
        await self._create([each for each in open if not each.exists])
        await self._update(updates)

    async def _find(self, errands: Sequence[Errand]) -> None:
        for errand, hits in await self._answers(self.sink.find, errands, writes=False):
            try:
                hit = only_hit(hits)
            except PermanentError as error:
                errand.error = error
                continue
            errand.exists = errand.was_found = hit is not None
            if hit:
                errand.learn(hit)
        if self.policy.execution.is_exclusive:
            await self._refuse_taken([(id, each) for each in errands if (id := each.target_id)])

    async def _refuse_taken(self, found: Sequence[tuple[str, Errand]]) -> None:
        """Records of one call can find the same one too, where the target reads their values alike."""
        async with self.caller.gate.connection() as db:
            holders = await ledger.holders(db, self.step.lane_id, [id for id, _ in found]) if found else {}
        for id, errand in found:
            if (key := holders.setdefault(id, errand.due.key)) != errand.due.key:
                errand.error = PermanentError(TAKEN.format(key=key))

    def _judge(self, errand: Errand) -> None:
        if errand.exists and errand.is_outrun:
            errand.error = TransientError(OUTRUN)
        elif self.is_departed:
            if not errand.exists:
                errand.end(Outcome.REMOVED, errand.payload_hash)
        elif errand.exists and errand.is_ours and self.policy.execution.only == "create":
            errand.adopt()
        else:
            try:
                if self.policy.rules_out(errand.exists):
                    errand.end(Outcome.FILTERED, None)
            except PermanentError as error:
                errand.error = error

    async def _create(self, errands: Sequence[Errand]) -> None:
        for errand, held in await self._answers(self.sink.create, errands):
            errand.learn(held)
            # A target that knows the idempotency key answers with what the first attempt made, and keeps that.
            if errand.is_ours and self.sink.is_idempotent:
                errand.adopt()
            else:
                errand.end(Outcome.CREATED, errand.payload_hash)
        for errand in errands:
            if isinstance(errand.error, DeclinedError):
                errand.error = None
                errand.end(Outcome.FILTERED, None)

    async def _update(self, errands: Sequence[Errand]) -> None:
        usual = Outcome.REMOVED if self.is_departed else Outcome.UPDATED
        ours = usual if self.is_departed or self.policy.execution.only else Outcome.CREATED
        for errand, held in await self._answers(self.sink.update, errands):
            errand.learn(held)
            errand.end(ours if errand.is_ours else usual, errand.payload_hash)
        for errand in errands:
            if isinstance(errand.error, GoneError) and self.is_departed:
                errand.error = None
                errand.end(Outcome.REMOVED, errand.payload_hash)
            elif isinstance(errand.error, GoneError) and not errand.was_found:
                errand.error, errand.is_gone = None, True

    async def _answers(
        self,
        call: Callable[[Sequence[Outgoing]], Awaitable[Sequence[T | CrossdockError]]],
        errands: Sequence[Errand],
        writes: bool = True,
    ) -> list[tuple[Errand, T]]:
        """Of those that did not fail."""
        answered = []
        answers = await self.caller.call(call, self._records(errands), writes)
        for errand, answer in zip(errands, answers, strict=True):
            if isinstance(answer, CrossdockError):
                errand.error = answer
            else:
                answered.append((errand, answer))
        return answered

    def _records(self, errands: Sequence[Errand]) -> Sequence[Outgoing]:
        salt = self.step.lane_salt
        if not isinstance(self.sink, Columnar):
            return [_outgoing(salt, each.due, each.payload, each.target_id) for each in errands]
        # It must not refer to the errands: an error of theirs refers to it, and the batch would stay in memory.
        dues, ids = [each.due for each in errands], [each.target_id for each in errands]
        payloads = Payloads([each.payload for each in dues])
        return Consignment(payloads, ids, lambda at: _outgoing(salt, dues[at], payloads[at], ids[at]))


def _outgoing(salt: bytes, due: Due, payload: dict[str, Any], target_id: str | None) -> Outgoing:
    entry: Any = due.entry or {}
    doubt = entry.get("doubt_hash")
    # A create in doubt keeps its key whatever the payload becomes, so that the target can know it again.
    attempt = f"{entry.get('generation') or 0} {due.payload_hash if doubt is None else doubt} {due.key}"
    return Outgoing(due.key, payload, target_id, uuid5(salt, attempt))
