"""The table runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from crossdock.config.models import Document, Kind
from crossdock.store.database import Db

SELECT = "select runs.*, jobs.name as job_name from runs join jobs on jobs.id = job_id"


@dataclass(frozen=True)
class Run:
    id: str
    number: int
    job_id: int
    job_name: str
    request: Document
    exclusive: bool
    job: Document | None
    status: str
    error: str | None
    cancelled: bool
    replies: list[Document]
    announced: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


async def add(db: Db, id: str, job: int, request: Document, exclusive: bool) -> None:
    """Does nothing where the history has this id."""
    sql = "insert into runs (id, job_id, request, exclusive) values ($1, $2, $3, $4) on conflict (id) do nothing"
    await db.execute(sql, id, job, request, exclusive)


async def save_replies(db: Db, id: str, replies: Sequence[object]) -> None:
    await db.execute("update runs set replies = $2 where id = $1", id, replies)


async def get(db: Db, id: str) -> Run | None:
    row = await db.fetchrow(f"{SELECT} where runs.id = $1", id)
    return Run(**row) if row else None


async def ids_starting(db: Db, prefix: str) -> list[str]:
    return [row[0] for row in await db.fetch("select id from runs where starts_with(id, $1) limit 2", prefix)]


async def before(db: Db, job: int | None, number: int | None, most: int) -> list[Run]:
    rows = await db.fetch(
        f"""{SELECT} where ($1::int is null or job_id = $1) and ($2::bigint is null or number < $2)
            order by number desc limit $3""",
        job,
        number,
        most,
    )
    return [Run(**row) for row in rows]


async def whose_turn(db: Db, job: int) -> str | None:
    """Of the runs that move the job's cursors, the one that is running, or else the first that waits."""
    id: str | None = await db.fetchval(
        """select id from runs where job_id = $1 and not announced and exclusive and finished_at is null
           order by status <> 'running', number limit 1""",
        job,
    )
    return id


async def unfinished_using(db: Db, kind: Kind | Literal["lane"], id: int) -> str | None:
    columns = {"lane": "lane_id", "job": "job_id", "mapping": "mapping_id", "profile": "source_id, target_id"}
    run: str | None = await db.fetchval(
        f"""select runs.id from runs left join steps on run_id = runs.id left join lanes on lanes.id = lane_id
            where not announced and finished_at is null and $1 in ({columns[kind]}) limit 1""",
        id,
    )
    return run


async def start(db: Db, id: str, job: Document) -> None:
    sql = "update runs set status = 'running', job = $2, started_at = clock_timestamp() where id = $1"
    await db.execute(sql, id, job)


async def finish(db: Db, id: str, status: str, error: str | None) -> None:
    sql = "update runs set status = $2, error = $3, finished_at = clock_timestamp() where id = $1"
    await db.execute(sql, id, status, error)


async def ask_to_cancel(db: Db, id: str) -> None:
    await db.execute("update runs set cancelled = true where id = $1 and finished_at is null", id)


async def mark_announced(db: Db, id: str) -> None:
    await db.execute("update runs set announced = true where id = $1", id)


async def unannounced(db: Db, queued_for: timedelta) -> list[str]:
    rows = await db.fetch(
        """select id from runs where not announced and (status <> 'queued' or created_at < now() - $1::interval)
           order by number""",
        queued_for,
    )
    return [row[0] for row in rows]


async def prune(db: Db, age: timedelta) -> None:
    await db.execute(
        """delete from runs where id in (
               select id from runs where finished_at < now() - $1::interval and announced limit 100)""",
        age,
    )
