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
def struct_type(names: Names, whole: bool = False) -> type[msgspec.Struct] | None:
    """None for too many names, or for one that needs an escape. Unless `whole`, a field may be left out, as None."""
    if len(names) > MOST_FIELDS:
        return None
    renamed = {attribute(at): name for at, name in enumerate(names)}
    fields = [(each, Any, msgspec.NODEFAULT if whole else None) for each in renamed]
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


def decode_all(bodies: Sequence[msgspec.Raw], names: Names, whole: bool = False) -> list[Any] | None:
    """None unless each is an object with no other fields and, if `whole`, with all of these."""
    try:
        return decode(exactjson.listed(bodies)) if names and (decode := _decoder(names, whole)) else None
    except exactjson.UNREADABLE:
        return None


@lru_cache(maxsize=256)
def _decoder(names: Names, whole: bool) -> Callable[[bytes], list[Any]] | None:
    element: Any = struct_type(names, whole)
    return msgspec.json.Decoder(list[element], float_hook=Decimal).decode if element else None
