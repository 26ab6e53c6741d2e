"""The tables tallies and worker_rates: records by the hour, and by the second."""

from datetime import datetime, timedelta

import asyncpg

from crossdock.store.database import Db
from crossdock.store.ledger import COUNTED

WORDS = [outcome.word for outcome in COUNTED]
SUMS = ", ".join(f"sum({word})::bigint as {word}" for word in WORDS)
RATE_LIFE = timedelta(seconds=10)


async def add_run(db: Db, run: str) -> None:
    await db.execute(
        f"""insert into tallies as old
            select date_trunc('hour', now(), 'UTC'), job_id, {SUMS} from runs join steps on run_id = runs.id
            where runs.id = $1 and read > 0 group by job_id
            on conflict (hour, job_id) do update set {", ".join(f"{it} = old.{it} + excluded.{it}" for it in WORDS)}""",
        run,
    )


async def since(db: Db, start: datetime, width: timedelta, job: int | None) -> list[asyncpg.Record]:
    return await db.fetch(
        f"""select date_bin($2, hour, $1) as start, {SUMS} from tallies
            where hour >= $1 and ($3::int is null or job_id = $3) group by 1""",
        start,
        width,
        job,
    )


async def prune(db: Db, age: timedelta) -> None:
    await db.execute("delete from tallies where hour < now() - $1::interval", age)
    await db.execute("delete from worker_rates where at < now() - $1::interval", RATE_LIFE)


async def save_rate(db: Db, worker: str, stage: str, rate: float) -> None:
    sql = """
        insert into worker_rates values ($1, $2, $3, now())
        on conflict (worker) do update set rate = excluded.rate, at = excluded.at"""
    await db.execute(sql, worker, stage, rate)


async def rates(db: Db) -> dict[str, float]:
    sql = "select stage, sum(rate) from worker_rates where at > now() - $1::interval group by stage"
    return {row[0]: row[1] for row in await db.fetch(sql, RATE_LIFE)}
