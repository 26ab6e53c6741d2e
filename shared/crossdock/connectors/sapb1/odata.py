"""Addresses and filters in the Service Layer's OData, in which a user's text stays text."""

from collections.abc import Iterable
from urllib.parse import quote

KEYS_PER_FILTER = 15


def literal(value: str | int) -> str:
    return str(value) if isinstance(value, int) else "'" + value.replace("'", "''") + "'"


def equals(field: str, value: str | int) -> str:
    return f"{field} eq {literal(value)}"


def entity(resource: str, key: str | int) -> str:
    """As in /Items('B-1') and /Orders(12)."""
    return f"/{resource}({_encoded(literal(key))})"


def query(path: str, *, where: str = "", select: Iterable[str] = (), order: Iterable[str] = ()) -> str:
    options = {"$select": ",".join(select), "$filter": where, "$orderby": ",".join(order)}
    given = "&".join(f"{name}={_encoded(value)}" for name, value in options.items() if value)
    return f"{path}?{given}" if given else path


def _encoded(text: str) -> str:
    return quote(text, safe="',", errors="replace")
