"""The table cursors."""

from datetime import datetime
from uuid import UUID

import msgspec

from crossdock.store.database import Db


class Cursor(msgspec.Struct, frozen=True):
    basis: str
    value: str | None
    """None while every record's cursor has been null or in the future."""
    moved_at: datetime
    earlier: str | None = None
    """For a number, which has no seconds to go back by: a value that it had at least a lookback ago."""
    noted: tuple[str, datetime] | None = None
    """The value that is to become `earlier`, and when the cursor had it."""
    origin: str | None = None
    """The system that it was read from. None for a value that a user set."""
    settled: bool = False
    """Whether the lookback has been read in full since it passed, so that no run need look back again."""


class Saved(msgspec.Struct, frozen=True):
    cursor: Cursor | None = None
    revision: UUID | None = None


async def load(db: Db, job: int, lane: int, basis: str) -> Saved:
    row = await db.fetchrow("select state, revision from cursors where job_id = $1 and lane_id = $2", job, lane)
    if not row:
        return Saved()
    cursor = msgspec.convert(row["state"], Cursor)
    return Saved(cursor if cursor.basis == basis else None, UUID(bytes=row["revision"].bytes))


async def save(db: Db, job: int, lane: int, cursor: Cursor) -> None:
    await db.execute(
        """insert into cursors (job_id, lane_id, state) values ($1, $2, $3)
           on conflict (job_id, lane_id) do update set state = excluded.state, revision = default""",
        job,
        lane,
        cursor,
    )


async def reset(db: Db, job: int, lane: int) -> None:
    await db.execute("delete from cursors where job_id = $1 and lane_id = $2", job, lane)


async def reset_lane(db: Db, lane: int) -> None:
    await db.execute("delete from cursors where lane_id = $1", lane)
