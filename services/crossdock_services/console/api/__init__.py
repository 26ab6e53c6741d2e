"""The JSON API, and its description."""

from functools import cache

from fastapi import Response

from crossdock import exactjson
from crossdock_services.console.api import (
    access,
    authoring,
    configuring,
    deadletters,
    documents,
    overview,
    records,
    runs,
)
from crossdock_services.console.api.description import describe
from crossdock_services.console.api.routes import router_of

TOPICS = [
    overview.routes,
    runs.routes,
    deadletters.routes,
    records.routes,
    documents.routes,
    access.routes,
    configuring.routes,
    authoring.routes,
]
ROUTES = [route for topic in TOPICS for route in topic.each]

router = router_of(ROUTES)


@cache
def _description() -> bytes:
    return exactjson.encode(describe(ROUTES))


@router.get("/openapi.json")
async def openapi() -> Response:
    return Response(_description(), media_type="application/json")
