"""What time it can be at a source."""

from datetime import datetime, timedelta, tzinfo
from typing import NamedTuple

from crossdock.connectors.scale import Mark, Scale

WESTMOST, EASTMOST = timedelta(hours=-12), timedelta(hours=14)


class Present(NamedTuple):
    """The range in which the source's clock lies, on the cursor's scale."""

    earliest: Mark
    latest: Mark


def present(scale: Scale, zone: tzinfo | None, ours: datetime) -> Present | None:
    """Returns the source's present, by our own clock if it tells none.

    An instant says little about zoneless values, unless their zone is known.
    """
    told = scale.now or ours.isoformat()
    if (now := scale.parse(told)) is None:
        return None
    if scale.kind not in ("local", "date") or not (instant := datetime.fromisoformat(told)).tzinfo:
        return Present(now, now)
    if zone:
        return Present(local := instant.astimezone(zone).replace(tzinfo=None), local)
    return Present(now + WESTMOST, now + EASTMOST)
