"""Within one worker, batches take turns, so that a slow system leaves the other handlers to other jobs."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

from crossdock.broker.messages import Leftover

MOMENT = 0.5
LONGEST_PUT_OFF = 30


@dataclass
class _Line:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0
    taken_at: float = 0
    backlog: float = 0
    """The seconds of work that the last turn left undone, at its own pace."""

    async def take(self) -> bool:
        """The next in line waits as long as it takes, so the system is never idle. Others wait only briefly."""
        is_next = not self.waiting
        if not is_next and self.lock.locked() and time.monotonic() - self.taken_at > MOMENT:
            return False
        self.waiting += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if is_next else 2 * MOMENT):
                    await self.lock.acquire()
                self.taken_at = time.monotonic()
                return True
            return False
        finally:
            self.waiting -= 1


_steps: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()
_profiles: WeakValueDictionary[int, _Line] = WeakValueDictionary()


def in_order(step: int) -> asyncio.Lock:
    """Batches go in the order of their arrival, which keeps a local file in the source's order."""
    return _steps.setdefault(step, asyncio.Lock())


@asynccontextmanager
async def of_profile(profile: int, positions: Sequence[int], leftover: Leftover) -> AsyncIterator[bool]:
    """Gives whether the turn has come. If not, the positions are put off."""
    line = _profiles.setdefault(profile, _Line())
    if not await line.take():
        leftover.defer(positions, min(line.backlog / 2, LONGEST_PUT_OFF))
        yield False
        return
    try:
        yield True
        undone = len(leftover.unreached)
        line.backlog = (time.monotonic() - line.taken_at) * undone / max(1, len(positions) - undone)
    finally:
        line.lock.release()
