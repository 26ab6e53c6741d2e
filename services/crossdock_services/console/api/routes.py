"""Makes a route of a function, whose signature says what it takes and gives.

    @routes.post("/jobs/{job}/things", "operator", status=201, refuses=(404, 409))
    async def add_thing(site: Site, job: JobName, query: Options, body: Thing) -> ThingReport:

`query` and `body` are Models, and all else but `site` is part of the path. None is read before the key is checked.
The result is anything that msgspec can describe. A Stretch goes out as a bare array, with a link to the next page.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from http import HTTPMethod
from typing import Any, TypeVar, get_type_hints

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, create_model

from crossdock import exactjson
from crossdock.checking import parse
from crossdock.models import Model
from crossdock.roles import Role
from crossdock.runs.reports import Stretch
from crossdock_services.console.api.paging import link_to_next
from crossdock_services.console.api.reading import read_body, read_query
from crossdock_services.console.callers import TheSite, key_with

PREFIX = "/api/v1"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[object]])


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    role: Role
    status: int
    refuses: Sequence[int]
    """Statuses beyond those that any route can give. One with a name in its path can give 404."""
    topic: str
    handler: Callable[..., Awaitable[object]]

    @cached_property
    def hints(self) -> dict[str, Any]:
        return get_type_hints(self.handler, include_extras=True)

    @cached_property
    def place(self) -> type[BaseModel]:
        """The parts of the path."""
        fields = {name: it for name, it in self.hints.items() if name not in ("site", "query", "body", "return")}
        return create_model(f"{self.handler.__name__}_path", **fields)

    @property
    def query(self) -> type[BaseModel]:
        model: type[BaseModel] = self.hints.get("query", Model)
        return model

    async def answer(self, site: TheSite, request: Request) -> Response:
        given = {**dict(parse(self.place, request.path_params)), "site": site, "query": read_query(self.query, request)}
        given["body"] = await read_body(self.hints.get("body", Model), request)
        result = await self.handler(**{name: value for name, value in given.items() if name in self.hints})
        headers = {}
        if isinstance(result, Stretch):
            headers, result = link_to_next(site, request, result.next), result.items
        return Response(exactjson.spell(result), self.status, headers, "application/json")


class Routes:
    """Those of one topic."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.each: list[Route] = []

    def add(
        self, method: str, path: str, role: Role, *, status: int = 200, refuses: Sequence[int] = ()
    ) -> Callable[[Handler], Handler]:
        def added(handler: Handler) -> Handler:
            self.each.append(Route(method, PREFIX + path, role, status, refuses, self.topic, handler))
            return handler

        return added

    def get(self, path: str, role: Role, *, refuses: Sequence[int] = ()) -> Callable[[Handler], Handler]:
        return self.add("GET", path, role, refuses=refuses)

    def post(
        self, path: str, role: Role, *, status: int = 200, refuses: Sequence[int] = ()
    ) -> Callable[[Handler], Handler]:
        return self.add("POST", path, role, status=status, refuses=refuses)

    def put(self, path: str, role: Role, *, refuses: Sequence[int] = ()) -> Callable[[Handler], Handler]:
        return self.add("PUT", path, role, refuses=refuses)

    def delete(self, path: str, role: Role, *, refuses: Sequence[int] = ()) -> Callable[[Handler], Handler]:
        return self.add("DELETE", path, role, refuses=refuses)


def router_of(routes: Sequence[Route]) -> APIRouter:
    router = APIRouter()
    for it in routes:
        router.add_api_route(it.path, it.answer, methods=[it.method], dependencies=[Depends(key_with(it.role))])
    for path in dict.fromkeys(it.path for it in routes):
        allowed = [it.method for it in routes if it.path == path]
        router.add_route(path, partial(_not_allowed, allowed), methods=list(HTTPMethod))
    return router


async def _not_allowed(allowed: list[str], _: Request) -> Response:
    """The router's own reply would name only one of the path's methods."""
    raise HTTPException(405, headers={"allow": ", ".join(allowed)})
