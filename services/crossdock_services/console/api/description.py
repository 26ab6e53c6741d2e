"""The OpenAPI description, made from the same signatures as the routes."""

import inspect
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from typing import Any, get_args, get_origin

from pydantic.alias_generators import to_camel

from crossdock.runs.reports import Stretch
from crossdock_services.console.api import schemas
from crossdock_services.console.api.routes import Route
from crossdock_services.console.api.schemas import Schema
from crossdock_services.console.refusals import ErrorReply

ABOUT = (
    "What the `crossdock` command offers, in the same JSON. Each operation names the least role that may use it, "
    "in `x-role`: a viewer looks, an operator also runs, replays and discards, and an admin also configures. "
    "A long list comes a page at a time, with the next page in its `Link` header. "
    "An unknown query parameter or key is refused."
)
KEY = {"type": "http", "scheme": "bearer", "description": "Make one with `crossdock key create NAME --role ROLE`."}
LINK = {"description": 'The next page, as `<URL>; rel="next"`. The last page has none.', "schema": {"type": "string"}}
REFUSALS = {
    400: "The request cannot be read, or asks for what makes no sense.",
    401: "There is no key, or it is unknown.",
    403: "The key's role is too low.",
    404: "Something that the request names is not there.",
    409: "It could be done, were things in another state.",
    413: "The request is larger than the limit.",
    422: "A parameter or the body is wrong. `problems` says where.",
    500: "A fault in Crossdock. The server's log has the traceback.",
    503: "Crossdock's database or broker cannot be reached. Try again after `Retry-After` seconds.",
}


def describe(routes: Sequence[Route]) -> Schema:
    bodies, taken = schemas.of_bodies(it.hints["body"] for it in routes if "body" in it.hints)
    (error, *replies), given = schemas.of_replies([ErrorReply, *map(_reply_type, routes)])
    assert not taken.keys() & given.keys(), "a body and a reply have one name"
    paths: dict[str, Schema] = {}
    for route, reply in zip(routes, replies, strict=True):
        operation = paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, reply)
        if model := route.hints.get("body"):
            is_required = any(field.is_required() for field in model.model_fields.values())
            operation["requestBody"] = {"required": is_required, **_json(bodies[model])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Crossdock", "version": version("crossdock"), "description": ABOUT},
        "security": [{"key": []}],
        "tags": [{"name": topic} for topic in dict.fromkeys(it.topic for it in routes)],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": KEY},
            "responses": {str(status): {"description": text, **_json(error)} for status, text in REFUSALS.items()},
            "schemas": dict(sorted((taken | given).items())),
        },
    }


def _is_paged(route: Route) -> bool:
    return get_origin(route.hints["return"]) is Stretch


def _reply_type(route: Route) -> Any:
    kind = route.hints["return"]
    return list.__class_getitem__(get_args(kind)) if _is_paged(route) else kind


def _operation(route: Route, reply: Schema) -> Schema:
    summary, _, details = (inspect.getdoc(route.handler) or "").partition("\n\n")
    success = {"description": "Accepted." if route.status == 202 else "Done.", **_json(reply)}
    return {
        "operationId": to_camel(route.handler.__name__),
        "tags": [route.topic],
        "summary": summary,
        "description": f"{details}\n\nNeeds the role {route.role}.".strip(),
        "x-role": route.role,
        "parameters": list(_parameters(route)),
        "responses": {
            str(route.status): success | ({"headers": {"Link": LINK}} if _is_paged(route) else {}),
            **{str(status): {"$ref": f"#/components/responses/{status}"} for status in _refusals(route)},
        },
    }


def _parameters(route: Route) -> Iterator[Schema]:
    for where, model in (("path", route.place), ("query", route.query)):
        fields = schemas.of_fields(model)
        for name, schema in fields["properties"].items():
            about = {"description": schema.pop("description")} if "description" in schema else {}
            yield {"name": name, "in": where, "required": name in fields.get("required", ()), **about, "schema": schema}


def _refusals(route: Route) -> list[int]:
    forbidden, missing = [403] * (route.role != "viewer"), [404] * ("{" in route.path)
    return sorted({400, 401, 413, 422, 500, 503, *forbidden, *missing, *route.refuses})


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
