"""The stylesheets, scripts and icon."""

from pathlib import Path

from fastapi import APIRouter, Request, Response
from xxhash import xxh64_hexdigest

from crossdock.errors import NotFoundError

TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {path.name: path for path in (Path(__file__).parents[1] / "static").iterdir() if path.suffix in TYPES}

router = APIRouter()


@router.get("/static/{name}")
async def asset(request: Request, name: str) -> Response:
    if name not in FILES:
        raise NotFoundError("There is no such file.")
    body = FILES[name].read_bytes()
    headers = {"etag": f'"{xxh64_hexdigest(body)}"', "cache-control": "no-cache"}
    if request.headers.get("if-none-match") == headers["etag"]:
        return Response(None, 304, headers)
    return Response(body, 200, headers, TYPES[FILES[name].suffix])
