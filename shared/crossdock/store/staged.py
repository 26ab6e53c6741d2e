"""The table staged_files: hidden files that hold delivered records, until they are given their names."""

from dataclasses import dataclass
from typing import Any

from crossdock.store.database import Db


@dataclass(frozen=True)
class Staged:
    file: str
    step_id: int
    records: int
    is_torn: bool
    seal: Any


async def add(db: Db, lane: int, step: int, file: str, begins: bool) -> None:
    """A file that begins again, after it had records, has lost them."""
    await db.execute(
        """insert into staged_files as old (lane_id, step_id, file) values ($1, $2, $3)
           on conflict (file) do update set is_torn = old.is_torn or ($4 and old.records > 0)""",
        lane,
        step,
        file,
        begins,
    )


async def count(db: Db, file: str, records: int) -> bool:
    """Whether the file is a staged one."""
    sql = "update staged_files set records = records + $2 where file = $1 returning true"
    return bool(await db.fetchval(sql, file, records))


async def must_wait(db: Db, lane: int, step: int) -> bool:
    """Whether the step has no hidden file yet, and another of the lane has one, or is about to begin one."""
    sql = """
        select not exists (select from staged_files where step_id = $2) and (
            exists (select from claims where lane_id = $1 and step_id <> $2 and file is not null)
            or exists (
                select from staged_files join steps on steps.id = step_id
                where staged_files.lane_id = $1 and status = 'running'))"""
    return bool(await db.fetchval(sql, lane, step))


async def due(db: Db, lane: int, step: int) -> list[str]:
    """Those that earlier steps of the lane could not reveal, and then the step's own."""
    rows = await db.fetch(
        """select file from staged_files where lane_id = $1
           and (step_id = $2 or not exists (select from steps where id = step_id and status = 'running'))
           order by step_id = $2, number""",
        lane,
        step,
    )
    return [row[0] for row in rows]


async def get(db: Db, file: str) -> Staged | None:
    sql = "select file, step_id, records, is_torn, seal from staged_files where file = $1"
    return Staged(*row) if (row := await db.fetchrow(sql, file)) else None


async def save_seal(db: Db, file: str, seal: Any) -> None:
    await db.execute("update staged_files set seal = $2 where file = $1", file, seal)


async def remove(db: Db, file: str) -> None:
    await db.execute("delete from staged_files where file = $1", file)
