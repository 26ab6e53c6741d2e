"""Reads a step's source for a bounded time, and then hands over to a message of its own.

Each page is committed together with the position after it, so a crash resumes and no page is read twice.
"""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime

from crossdock import limits
from crossdock.broker.messages import Read
from crossdock.connectors.reading import Chunk, Reader
from crossdock.connectors.settings import Extraction
from crossdock.errors import ThrottledError
from crossdock.logs import log
from crossdock.runs import sending, systems
from crossdock.runs.sifting import Sieve, Sifted
from crossdock.runs.site import Site
from crossdock.runs.step import Outset, Progress, Scope, Step
from crossdock.runs.watch import Watch
from crossdock.store import cursors, letters, locks, pages, steps
from crossdock.store.database import Db, clock
from crossdock.store.locks import Lock
from crossdock.store.pages import Rejection
from crossdock_services.ingest import lookups

USUAL_SECONDS = 120
SHORTEST_SECONDS = 2
LONGEST_SECONDS = 900  # With the wait for its first row, well within the broker's half hour for an ack.
LANE_WAIT_SECONDS = 5


class ReadWasEnded(Exception):
    """Someone else has ended the read, as a cancellation does."""


async def read_slice(site: Site, message: Read) -> None:
    step = await site.step_of(message)
    async with site.store.connection() as db:
        # One read of a lane at a time: that is why a page with a higher id holds newer rows.
        if not await locks.acquire(db, Lock.STEP, step.id, seconds=1) or not await locks.acquire(
            db, Lock.READ, step.lane_id, seconds=LANE_WAIT_SECONDS
        ):
            raise ThrottledError("Another read of this mapping is under way.")
        state = await steps.state(db, step.id)
        try:
            ended = state.read_ended or await Slice(site, db, step, Progress.of(state)).read()
        except ReadWasEnded:
            ended = True
    if ended:
        await site.broker.nudge(step.run_id, step.job_name)
    else:
        await site.broker.send(step.read_message())


@dataclass
class Slice:
    site: Site
    db: Db
    step: Step
    progress: Progress
    began: float = field(default_factory=time.monotonic)
    first_row: float | None = None

    async def read(self) -> bool:
        """Whether the step's read has ended."""
        if not self.progress.snapshots:
            await (await systems.writing(self.site, self.db, self.step)).target.check()
        for scope in self.step.scopes[self.progress.scope :]:
            reading = await systems.reading(self.site, self.db, self.step)
            began = await clock(self.db)
            async with reading.reader as reader:
                watch = await self._watch(scope, reading.extraction, reader, began)
                if not await self._read_scope(scope, reading.extraction, reader, watch):
                    return False
        return True

    async def _watch(self, scope: Scope, extraction: Extraction, reader: Reader, began: datetime) -> Watch | None:
        if not scope.is_scan or not reader.scale:
            return None
        if not self.progress.outset:
            saved = await cursors.load(self.db, self.step.job_id, self.step.lane_id, extraction.cursor_basis)
            self.progress.outset = Outset(saved, reader.scale, began)
        return Watch(extraction, self.progress.outset, scope.mode)

    async def _read_scope(self, scope: Scope, extraction: Extraction, reader: Reader, watch: Watch | None) -> bool:
        self.progress.snapshots += 1
        sieve = Sieve(self.step, extraction, watch, self.progress.snapshots, self.step.trusts_keys(reader))
        async with aclosing(self._chunks(scope, reader, watch)) as chunks:
            async for chunk in chunks:
                await self._store(scope, sieve, chunk)
                await sending.send_pages(self.site, self.db, self.step)
                if self.progress.counted == scope.limit:
                    break
                if await self._should_hand_over(chunk):
                    return False
        scope.check_found(extraction, self.progress.counted)
        await self._end_scope(scope, watch)
        return True

    def _chunks(self, scope: Scope, reader: Reader, watch: Watch | None) -> AsyncGenerator[Chunk]:
        position = self.progress.position
        if scope.mode == "replay":
            return lookups.by_letters(self.db, self.step, reader, position or 0)
        if scope.keys is not None:
            return lookups.by_keys(self.step, reader, scope.keys, position or 0)
        return reader.scan(watch.floor() if watch else None, position, self.step.job.batch_size)

    async def _store(self, scope: Scope, sieve: Sieve, chunk: Chunk) -> None:
        watch, progress = sieve.watch, self.progress
        async with self.db.transaction():
            kept, marks = await sieve.sift(self.db, chunk.records, scope.room(progress.counted))
            for part in limits.batches([len(each.body) for each in kept]):
                await self._add_page(kept[part])
            progress.position, progress.counted = chunk.position or progress.position, progress.counted + len(kept)
            progress.highest = watch.highest(progress.highest, marks) if watch else None
            await self._commit(len(kept))

    async def _add_page(self, records: list[Sifted]) -> None:
        rejections = [Rejection(at, it.error, it.duplicate) for at, it in enumerate(records) if it.error]
        keys, hashes = [it.key for it in records], [it.source_hash for it in records]
        await pages.add(self.db, self.step.id, keys, hashes, [it.body for it in records], rejections)

    async def _end_scope(self, scope: Scope, watch: Watch | None) -> None:
        progress = self.progress
        log.info("read ended", records=progress.counted)
        if watch:
            complete = progress.counted != scope.limit
            progress.next_cursor = watch.next_cursor(progress.highest, complete, await clock(self.db))
        progress.scope, progress.position, progress.counted = progress.scope + 1, None, 0
        async with self.db.transaction():
            if scope.mode != "replay":
                await letters.resolve_read(self.db, self.step.lane_id, scope.fingerprint(self.step.job_id))
            await self._commit(0)

    async def _commit(self, read: int) -> None:
        ended = self.progress.scope == len(self.step.scopes)
        if not await steps.save_progress(self.db, self.step.id, self.progress, read, ended, self.site.overdue):
            raise ReadWasEnded

    async def _should_hand_over(self, chunk: Chunk) -> bool:
        """The next slice waits as long for its first row as this one did, so a slow query earns a longer turn."""
        self.first_row = self.first_row or time.monotonic()
        took, earned = time.monotonic() - self.first_row, 4 * (self.first_row - self.began)
        if self.site.stopping.is_set():
            return True
        if chunk.position is None or took < min(max(SHORTEST_SECONDS, earned), LONGEST_SECONDS):
            return False
        return took > USUAL_SECONDS or await locks.is_awaited(self.db, Lock.READ, self.step.lane_id)
