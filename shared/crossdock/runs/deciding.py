"""What a payload needs, judged by the ledger."""

import asyncpg

from crossdock.connectors.settings import Execution
from crossdock.runs.step import Step
from crossdock.store.ledger import Outcome


def skips_unchanged(step: Step, execution: Execution) -> bool:
    modes = {scope.mode for scope in step.scopes}
    if modes & {"full", "reconcile"}:
        return "full" not in modes
    if execution.skip_unchanged is None:
        # A file fed without a cursor is an export of everything.
        return bool(step.mapping.extraction.get("cursor"))
    return execution.skip_unchanged


def decide(entry: asyncpg.Record | None, version: float, payload_hash: int, skip_unchanged: bool) -> Outcome:
    if entry is None:
        return Outcome.CREATED
    if entry["version"] > version or (skip_unchanged and entry["payload_hash"] == payload_hash):
        return Outcome.UNCHANGED
    return Outcome.CREATED if entry["payload_hash"] is None else Outcome.UPDATED
