"""A long list is a bare array, and a Link header leads to the rest."""

from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Request
from pydantic import Field

from crossdock.runs.site import Site
from crossdock_services.console.api.reading import Choice

USUAL_PAGE, LARGEST_PAGE = 100, 1000


class Paging(Choice):
    limit: Annotated[int, Field(ge=1, le=LARGEST_PAGE)] = USUAL_PAGE
    """At most this many in one reply."""
    after: Annotated[str, Field(pattern="^[0-9]{1,18}$")] | None = None
    """Where the page starts. Take it from the `Link` header of the page before, and read nothing into it."""

    @property
    def start(self) -> int | None:
        return None if self.after is None else int(self.after)


def link_to_next(site: Site, request: Request, position: int | None) -> dict[str, str]:
    if position is None:
        return {}
    base = (site.settings.console_url or str(request.base_url)).rstrip("/")
    query = urlencode({**request.query_params, "after": position})
    return {"link": f'<{base}{quote(request.scope["path"])}?{query}>; rel="next"'}
