"""A writeback that is owed, as the ledger keeps it."""

from collections.abc import Iterable
from typing import Any

import msgspec

from crossdock import exactjson
from crossdock.runs.step import Step
from crossdock.store import amendments
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome
from crossdock.store.pages import Page


class Debt(msgspec.Struct, frozen=True):
    version: int
    outcome: Outcome
    response: Any = None


def debt(step: Step, page: Page, outcome: Outcome, response: Any) -> str:
    try:
        return exactjson.encode(Debt(page.id, outcome, response if step.receipt.reads_response else None)).decode()
    except (ValueError, TypeError, RecursionError):  # A reply that JSON cannot hold must not lose the delivery.
        return exactjson.encode(Debt(page.id, outcome)).decode()


async def owed(db: Db, step: Step, keys: Iterable[str]) -> dict[str, tuple[Debt, str | None]]:
    """Each with its record's target id."""
    stored = await amendments.owed(db, step.lane_id, list(keys)) if step.mapping.writeback else {}
    return {key: (msgspec.convert(exactjson.decode(text), Debt), id) for key, (text, id) in stored.items()}
