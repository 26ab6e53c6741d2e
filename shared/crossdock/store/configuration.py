"""The tables profiles, mappings, jobs and lanes."""

from dataclasses import dataclass

from crossdock.config.models import KINDS, Configuration, Document, Entry, Kind, is_name
from crossdock.errors import UsageError, suggest
from crossdock.store.database import Db


@dataclass(frozen=True)
class Stored:
    id: int
    name: str
    document: Document
    credentials: bytes | None = None


async def find(db: Db, kind: Kind, name: str) -> Stored:
    row = await db.fetchrow(f"select * from {kind}s where name = $1", name) if is_name(name) else None
    if not row:
        known = [each[0] for each in await db.fetch(f"select name from {kind}s")]
        hint = suggest(name, known) if known else "Store one with `crossdock apply`."
        raise UsageError(f'There is no {kind} "{name[:200]}". {hint}')
    return Stored(**row)


async def by_id(db: Db, kind: Kind, id: int) -> Stored:
    if not (row := await db.fetchrow(f"select * from {kind}s where id = $1", id)):
        raise UsageError(f"The {kind} has been deleted.")
    return Stored(**row)


async def each(db: Db, kind: Kind) -> list[Stored]:
    return [Stored(**row) for row in await db.fetch(f"select * from {kind}s order by name")]


async def everything(db: Db) -> Configuration:
    """Without credentials."""
    return {(kind, it.name): Entry(kind, it.name, it.document) for kind in KINDS for it in await each(db, kind)}


async def save(db: Db, kind: Kind, name: str, document: Document, credentials: bytes | None = None) -> None:
    await db.execute(
        f"""insert into {kind}s (name, document) values ($1, $2)
            on conflict (name) do update set document = excluded.document""",
        name,
        document,
    )
    if kind == "profile":
        await db.execute("update profiles set credentials = $2 where name = $1", name, credentials)


async def lane(db: Db, job: Document, mapping: str) -> int:
    """The lane in which this job runs the mapping today. It is made on first use."""
    ids = """
        select s.id, t.id, m.id from profiles s, profiles t, mappings m
        where s.name = $1 and t.name = $2 and m.name = $3"""
    select = f"select id from lanes where (source_id, target_id, mapping_id) = ({ids})"
    names = job["source"], job["target"], mapping
    if await db.fetchval(select, *names) is None:
        await db.execute(f"insert into lanes (source_id, target_id, mapping_id) {ids} on conflict do nothing", *names)
    return int(await db.fetchval(select, *names))
