"""Payload values as the text that stands in a file."""

from collections.abc import Sequence
from decimal import Decimal
from types import NoneType
from typing import Any

from crossdock import exactjson
from crossdock.errors import PermanentError

MOST_DIGITS = 1000
WORDS = {True: "true", False: "false", None: ""}


def as_text(value: object) -> str:
    if isinstance(value, Decimal):
        text = str(value)
        return _without_exponent(value) if "E" in text else text
    if isinstance(value, str):
        return value
    if type(value) is int:
        return str(value)
    return "" if value is None else exactjson.spell(value).decode()


def as_texts(values: Sequence[Any]) -> Sequence[str]:
    """The same as `as_text` of each, and quicker where all are of one type."""
    kinds = set(map(type, values))
    if kinds <= {bool, NoneType}:
        return list(map(WORDS.__getitem__, values))
    if kinds <= {str, NoneType}:
        return [value or "" for value in values]
    if kinds <= {int, Decimal, NoneType}:
        texts = ["" if value is None else str(value) for value in values]
        if "E" not in "".join(texts):
            return texts
    return list(map(as_text, values))


def _without_exponent(number: Decimal) -> str:
    if abs(number.adjusted()) > MOST_DIGITS:
        raise PermanentError(f"{number:.3E} would take over {MOST_DIGITS} digits to write. Correct it at the source.")
    return format(number, "f")
