"""JSON objects that have the same fields, as structs, which are read and written much quicker than dicts."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import msgspec

from crossdock import exactjson

MOST_FIELDS = 500

Names = tuple[str, ...]


def attribute(at: int) -> str:
    """They are numbered, since a field's name may be any text."""
    return f"f{at}"


@lru_cache(maxsize=256)
def struct_type(names: Names) -> type[msgspec.Struct] | None:
    """None for too many names, or for one that needs an escape. A field that an object lacks is None in it."""
    if len(names) > MOST_FIELDS:
        return None
    renamed = {attribute(at): name for at, name in enumerate(names)}
    fields = [(each, Any, None) for each in renamed]
    try:
        return msgspec.defstruct("Record", fields, rename=renamed, forbid_unknown_fields=True, gc=False)
    except ValueError:
        return None


def names_of_first(bodies: Sequence[msgspec.Raw]) -> Names:
    """Empty where it cannot be told, or where the names are too long to keep."""
    try:
        first = exactjson.decode(bodies[0])
    except exactjson.UNREADABLE:
        return ()
    return tuple(first) if type(first) is dict and sum(map(len, first)) <= 20 * MOST_FIELDS else ()


def decode_all(bodies: Sequence[msgspec.Raw], names: Names) -> list[Any] | None:
    """None unless each is an object with no other fields."""
    try:
        return decode(exactjson.listed(bodies)) if names and (decode := _decoder(names)) else None
    except exactjson.UNREADABLE:
        return None


@lru_cache(maxsize=256)
def _decoder(names: Names) -> Callable[[bytes], list[Any]] | None:
    element: Any = struct_type(names)
    return msgspec.json.Decoder(list[element], float_hook=Decimal).decode if element else None
