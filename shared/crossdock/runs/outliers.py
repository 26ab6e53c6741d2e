"""Keeps a numeric cursor off values that lie far above the others, since it would hide every change below them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import pairwise

KEPT = 100
"""How many of a read's highest values are judged. When so many follow a leap, the leap was real."""

# Seconds, milliseconds, microseconds and nanoseconds.
UNIX_UNITS = (1, 10**3, 10**6, 10**9)
EARLIEST_UNIX_TIME = 10**9
RECENT = timedelta(days=30)
SMALLEST_LEAP = 1000


def highest_few(values: Iterable[Decimal]) -> list[Decimal]:
    """Returns the highest distinct values, in rising order."""
    found: list[Decimal] = []
    for value in sorted(values, reverse=True):
        if not found or value != found[-1]:
            found.append(value)
        if len(found) == KEPT:
            break
    return found[::-1]


def highest_plausible(highest: list[Decimal], saved: Decimal | None, now: datetime) -> Decimal | None:
    """Returns the value that the cursor may take. A wrong guess only has some records compared again."""
    is_evidence = saved is not None and (len(highest) < KEPT or _unix_now(saved, now, RECENT) is not None)
    values = sorted([*highest, saved] if saved is not None and is_evidence else highest)
    if ceiling := next(filter(None, (_unix_now(value, now) for value in values)), None):
        return max(value for value in values if value <= ceiling)
    leaps = (low for low, high in pairwise(values) if low > 0 and high > 2 * low + SMALLEST_LEAP)
    return next(leaps, values[-1] if values else None)


def _unix_now(value: Decimal, now: datetime, within: timedelta | None = None) -> Decimal | None:
    """Returns the present in the value's unit, if the value can be a Unix time of the past."""
    seconds = Decimal(now.timestamp())
    earliest = Decimal((now - within).timestamp()) if within else EARLIEST_UNIX_TIME
    return next((seconds * unit for unit in UNIX_UNITS if earliest * unit <= value <= seconds * unit), None)
