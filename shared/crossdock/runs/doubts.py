"""Takes over from a worker that died with requests under way: each of its deliveries becomes a doubt."""

from crossdock.logs import log
from crossdock.store import amendments, claims
from crossdock.store.amendments import Interim
from crossdock.store.database import Db


async def take_over(db: Db, lane: int | None = None) -> None:
    for id in await claims.abandoned(db, lane):
        async with db.transaction():
            if left := await claims.take(db, id):
                doubts = [Interim(key, doubt_hash=it) for key, it in left.payload_hashes.items() if it is not None]
                await amendments.note(db, left.lane, left.run, left.page, doubts)
                log.warning("took over an abandoned claim", doubts=len(doubts))
