"""The times of day that some zone's clock skips, as summer time begins.

WordPress reads a time without a zone as the shop's, even where it compares it with UTC, and moves one that the shop's
clock skips to an hour later. The API does not name the shop's zone, so the gaps of all zones are avoided.
"""

from datetime import datetime, timedelta
from functools import cache, lru_cache
from zoneinfo import ZoneInfo, available_timezones

STEP = timedelta(minutes=15)


def is_skipped(time: datetime) -> bool:
    return _is_skipped(time.replace(minute=time.minute // 15 * 15, second=0, microsecond=0))


def before_gap(time: datetime) -> datetime:
    """Returns this time, or a slightly earlier one that every clock shows."""
    while is_skipped(time):
        time -= STEP
    return time


def after_gap(time: datetime) -> datetime:
    """Returns this time, or a slightly later one that every clock shows."""
    while is_skipped(time):
        time += STEP
    return time


@lru_cache(256)
def _is_skipped(quarter: datetime) -> bool:
    """Within a gap, the first reading of a time has the offset from before the change, which is the smaller one."""
    last = quarter + STEP - timedelta(seconds=1)
    return any(
        (zone.utcoffset(time) or timedelta()) < (zone.utcoffset(time.replace(fold=1)) or timedelta())
        for time in (quarter, last)
        for zone in _zones()
    )


@cache
def _zones() -> list[ZoneInfo]:
    return list(map(ZoneInfo, available_timezones()))
