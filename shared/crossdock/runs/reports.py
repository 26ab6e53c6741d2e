"""Runs and dead letters as users get them: from commands, in replies and in events."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import asyncpg
import msgspec

from crossdock.store import letterbox, steps
from crossdock.store.database import Db
from crossdock.store.ledger import SUCCESSES
from crossdock.store.letterbox import Search
from crossdock.store.runs import Run
from crossdock.store.steps import COUNTS, LISTED_FAILURES, StepState


class Report(msgspec.Struct, frozen=True, rename="camel"):
    pass


class LetterReport(Report, frozen=True):
    id: int | None
    job: str | None
    mapping: str | None
    entity_type: str | None
    key: str | None
    correlation_id: str | None
    stage: str
    category: str
    error: str
    retries: int
    status: str | None
    created_at: str | None


class WholeLetter(LetterReport, frozen=True):
    raw: msgspec.Raw
    canonical: msgspec.Raw
    payload: msgspec.Raw


class MappingReport(Report, frozen=True):
    name: str
    entity_type: str
    status: str
    counts: dict[str, int]
    files: list[str]
    error: str | None


class RunReport(Report, frozen=True):
    correlation_id: str | None
    job: str | None
    mode: str
    status: str
    started_at: str | None = None
    finished_at: str | None = None
    seconds: float | None = None
    error: str | None = None
    counts: dict[str, int] = msgspec.field(default_factory=lambda: dict.fromkeys(COUNTS, 0))
    mappings: list[MappingReport] = []
    failures: list[LetterReport] = []

    @property
    def is_finished(self) -> bool:
        return self.status not in ("queued", "running")


def total(parts: Sequence[StepState] | Sequence[MappingReport]) -> dict[str, int]:
    return {name: sum(part.counts[name] for part in parts) for name in COUNTS}


def verdict(counts: dict[str, int], error: str | None) -> str:
    if not counts["failed"] and not error:
        return "success"
    return "partial" if any(counts[outcome.word] for outcome in SUCCESSES) else "failed"


def timestamp(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if moment else None


def of_letter(row: asyncpg.Record) -> LetterReport:
    return LetterReport(**_letter_fields(row))


def of_whole_letter(row: asyncpg.Record) -> WholeLetter:
    forms: dict[str, Any] = {name: msgspec.Raw(row[name] or "null") for name in ("raw", "canonical", "payload")}
    return WholeLetter(**_letter_fields(row), **forms)


def _letter_fields(row: asyncpg.Record) -> dict[str, Any]:
    fields = {name: row.get(name) for name in LetterReport.__struct_fields__}
    return fields | {"correlation_id": row["run_id"], "created_at": timestamp(row["created_at"])}


async def of_runs(db: Db, runs: Sequence[Run]) -> list[RunReport]:
    states: dict[str, list[StepState]] = {run.id: [] for run in runs}
    for state in await steps.of_runs(db, list(states)):
        states[state.run_id].append(state)
    return [await _of_run(db, run, states[run.id]) for run in runs]


async def _of_run(db: Db, run: Run, states: Sequence[StepState]) -> RunReport:
    ids = [id for state in states for id in state.letters]
    failures = await letterbox.search(db, Search(status=None, ids=ids), 0, LISTED_FAILURES) if ids else []
    took = run.finished_at - run.started_at if run.finished_at and run.started_at else None
    return RunReport(
        correlation_id=run.id,
        job=run.job_name,
        mode=run.request["mode"],
        status=run.status,
        started_at=timestamp(run.started_at),
        finished_at=timestamp(run.finished_at),
        seconds=None if took is None else round(took.total_seconds(), 3),
        error=run.error,
        counts=total(states),
        mappings=[MappingReport(s.name, s.entity_type, s.status, s.counts, s.files, s.error) for s in states],
        failures=[of_letter(row) for row in failures],
    )
