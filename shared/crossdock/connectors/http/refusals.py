"""Classes a reply that is no success by what to do about it."""

import math
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from crossdock.connectors.http.messages import Reply
from crossdock.errors import CrossdockError, InDoubtError, LoginError, PermanentError, ThrottledError, TransientError

USUAL_PAUSE = 2
SHORTEST_PAUSE = 0.1
LONGEST_PAUSE = 86400


class RejectedError(PermanentError):
    """The API has understood the request and turned it down."""

    def __init__(self, reason: str, status: int) -> None:
        super().__init__(reason)
        self.status = status

    @property
    def is_not_found(self) -> bool:
        return self.status in (404, 410)


def refusal(reply: Reply, told: str, writes: bool, timeout: float) -> CrossdockError:
    """`told` says what was asked and answered."""
    status = reply.status
    if status == 429 or (status == 503 and "retry-after" in reply.headers):
        return ThrottledError(told, pause_asked(reply))
    if status == 504 and writes:
        return InDoubtError(told, timeout)
    if status == 408 or status >= 500:
        return TransientError(told)
    if status == 401:
        return LoginError(f"{told} Correct the profile's credentials.")
    return RejectedError(told, status)


def pause_asked(reply: Reply) -> float:
    asked = reply.headers.get("retry-after", "")
    with suppress(ValueError):
        if math.isfinite(seconds := float(asked)):
            return _within_reason(seconds)
    if until := _date(asked):
        # By the server's own clock where it gives one, since ours may differ.
        return _within_reason((until - (_date(reply.headers.get("date", "")) or datetime.now(UTC))).total_seconds())
    return USUAL_PAUSE


def _within_reason(seconds: float) -> float:
    return min(max(seconds, SHORTEST_PAUSE), LONGEST_PAUSE)


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
