"""What a payload needs, judged by the ledger."""

from dataclasses import dataclass
from typing import Self

import asyncpg

from crossdock.connectors.settings import Execution
from crossdock.runs.step import Step
from crossdock.store.ledger import Outcome

IN_DOUBT = (
    "A worker stopped while it appended this record to {file}, and what became of that append can no longer be "
    "told, so the record may or may not have arrived. Ask the receiver. If it has the record, discard this dead "
    "letter. If not, replay it by its --id, or all of them with --match 'may or may not'."
)


@dataclass(frozen=True)
class Policy:
    skips_unchanged: bool
    resends_doubts: bool

    @classmethod
    def of(cls, step: Step, execution: Execution) -> Self:
        modes, skips = {scope.mode for scope in step.scopes}, execution.skip_unchanged
        if modes & {"full", "reconcile"}:
            skips = "full" not in modes
        elif skips is None:  # A file fed without a cursor is an export of everything.
            skips = bool(step.mapping.extraction.get("cursor"))
        return cls(skips, step.scopes[0].chosen if "replay" in modes else not skips)

    def decide(self, entry: asyncpg.Record | None, version: float, payload_hash: int) -> Outcome:
        """FAILED is for a payload that may have been delivered already, which only a person can tell."""
        if entry is None:
            return Outcome.CREATED
        is_there = entry["payload_hash"] == payload_hash and entry["doubt_hash"] is None
        # An overtaken version that equals the newer one does no harm, and an export needs it.
        if self.skips_unchanged if is_there else entry["version"] > version:
            return Outcome.UNCHANGED
        if entry["doubt_hash"] == payload_hash and not self.resends_doubts:
            return Outcome.FAILED
        return Outcome.CREATED if entry["payload_hash"] is None else Outcome.UPDATED
