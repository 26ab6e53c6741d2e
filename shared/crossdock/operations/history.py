"""What became of runs and of records."""

from collections.abc import AsyncIterator

from crossdock.config.models import is_name
from crossdock.errors import UsageError
from crossdock.runs import reports
from crossdock.runs.mappings import mapping_in
from crossdock.runs.reports import Report, RunReport
from crossdock.runs.site import Site
from crossdock.runs.starting import spelled_keys
from crossdock.store import configuration, ledger, pages, runs, steps
from crossdock.store.database import Db
from crossdock.store.ledger import Outcome

RUNS_AT_ONCE = 100


class RecordOutcome(Report, frozen=True):
    mapping: str
    key: str | None
    outcome: str


class RecordReport(Report, frozen=True):
    mapping: str
    key: str
    target_id: str | None
    outcome: str
    correlation_id: str
    at: str | None


async def find_run(db: Db, id: str) -> runs.Run:
    """By its id, or by a start of it that no other run has."""
    if is_name(id):
        if run := await runs.get(db, id):
            return run
        if len(ids := await runs.ids_starting(db, id)) > 1:
            raise UsageError(f'Several runs have ids that start with "{id}". Give more of it.')
        if ids:
            return await find_run(db, ids[0])
    raise UsageError(f'There is no run "{id}". See `crossdock runs list`.')


async def show_run(site: Site, id: str) -> RunReport:
    async with site.store.connection() as db, db.transaction(isolation="repeatable_read", readonly=True):
        return (await reports.of_runs(db, [await find_run(db, id)]))[0]


async def list_runs(site: Site, job: str | None, limit: int | None) -> AsyncIterator[list[RunReport]]:
    """Newest first, a stretch at a time."""
    async with site.store.connection() as db:
        job_id = (await configuration.find(db, "job", job)).id if job is not None else None
        before, listed = None, 0
        while found := await runs.before(
            db, job_id, before, min(RUNS_AT_ONCE, limit - listed if limit else RUNS_AT_ONCE)
        ):
            yield await reports.of_runs(db, found)
            before, listed = found[-1].number, listed + len(found)


async def run_records(site: Site, id: str) -> AsyncIterator[list[RecordOutcome]]:
    async with site.store.connection() as db:
        for state in await steps.of_runs(db, [(await find_run(db, id)).id]):
            last = 0
            while found := await pages.outcomes_after(db, state.id, last):
                last = found[-1][0]
                pairs = (pair for _, keys, outcomes in found for pair in zip(keys, outcomes, strict=True))
                yield [RecordOutcome(state.name, key, Outcome(it).word) for key, it in pairs if it != Outcome.DROPPED]


async def record(site: Site, job: str, key: str) -> list[RecordReport]:
    found = []
    async with site.store.connection() as db:
        document = (await configuration.find(db, "job", job)).document
        for name in document["mappings"]:
            lane = await configuration.lane(db, document, name)
            for spelled in spelled_keys((await mapping_in(db, document, name)).document, [key]):
                if row := await ledger.entry(db, lane, spelled):
                    outcome, at = Outcome(row["outcome"]).word, reports.timestamp(row["at"])
                    found.append(RecordReport(name, spelled, row["target_id"], outcome, row["run_id"], at))
    return found
