"""Removes old history, a bounded amount at a time. The ledger and open dead letters are never pruned."""

from datetime import timedelta

from crossdock.settings import Settings
from crossdock.store import audit, hooks, letters, pickups, runs, tallies, workers
from crossdock.store.database import Db

CHARTED = timedelta(days=31)


async def prune(db: Db, settings: Settings) -> None:
    history = timedelta(days=settings.history_days)
    await runs.prune(db, history)
    await letters.prune(db, history)
    await hooks.prune(db, history)
    await pickups.prune(db, history)
    await tallies.prune(db, max(history, CHARTED))
    await audit.prune(db, max(history, timedelta(days=settings.audit_days)))
    await workers.prune(db)
