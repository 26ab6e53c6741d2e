"""Calls a connector so that each record gets an answer, and notes what concerns the system as a whole."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from crossdock.broker.messages import Failure
from crossdock.errors import AwayError, CrossdockError, InDoubtError, LoginError, OutageError, ThrottledError
from crossdock.logs import log
from crossdock.runs.gate import SHORT_WAIT, Gate, HeldBack, Overthrottled

Q = TypeVar("Q")
A = TypeVar("A")

PATIENT_SECONDS = 30
SPREAD, TIMER_GRAIN = 0.6, 0.001

# A record that meets one of these has not been tried.
UNTRIED = (AwayError, OutageError, HeldBack)


@dataclass
class Caller:
    gate: Gate
    halt: CrossdockError | None = None
    """Why no further record should be begun."""

    async def call(
        self, method: Callable[[Sequence[Q]], Awaitable[Sequence[A | CrossdockError]]], asked: Sequence[Q], writes: bool
    ) -> list[A | CrossdockError]:
        """A short pause is sat out here. Beginning again would spend the next allowance on finding the record anew."""
        answers: dict[int, A | CrossdockError] = {}
        open, began = list(range(len(asked))), time.monotonic()
        while open:
            answers |= zip(open, await _answers(method, [asked[index] for index in open], writes), strict=True)
            throttled = {index: it for index in open if isinstance(it := answers[index], ThrottledError)}
            if not throttled:
                break
            longest = max(throttled.values(), key=lambda each: each.seconds)
            wait = await self.gate.slow_down(longest)
            answers |= dict.fromkeys(throttled, wait)
            is_short = isinstance(wait, HeldBack) and wait is not longest and wait.seconds <= SHORT_WAIT
            open = list(throttled) if is_short and time.monotonic() - began < PATIENT_SECONDS else []
        for answer in answers.values():
            if isinstance(answer, (*UNTRIED, LoginError, Overthrottled)):
                self.halt = self.halt or answer
        return [answers[index] for index in range(len(asked))]


async def _answers(
    method: Callable[[Sequence[Q]], Awaitable[Sequence[A | CrossdockError]]], asked: Sequence[Q], writes: bool
) -> Sequence[A | CrossdockError]:
    try:
        return [answer for _, answer in zip(asked, await method(asked), strict=True)]
    except CrossdockError as error:
        return [error] * len(asked)
    except Exception as error:
        return [unexpected(error, writes)] * len(asked)


def unexpected(error: Exception, writes: bool) -> CrossdockError:
    log.exception("unexpected error")
    return (InDoubtError if writes else CrossdockError)(Failure.of(error).error)


@dataclass
class Spacer:
    """Keeps requests from beginning in a bunch, whose answers would then all wait for each other."""

    quickest: float = 0.05
    _next: float = 0

    async def wait(self, width: int) -> None:
        now = time.monotonic()
        turn = max(now, self._next)
        self._next = turn + SPREAD * self.quickest / width
        if turn - now > TIMER_GRAIN:
            await asyncio.sleep(turn - now)
