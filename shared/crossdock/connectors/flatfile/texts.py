"""Payload values as the text that stands in a file."""

from decimal import Decimal

from crossdock import exactjson
from crossdock.errors import PermanentError

MOST_DIGITS = 1000


def as_text(value: object) -> str:
    if isinstance(value, Decimal):
        text = str(value)
        return _without_exponent(value) if "E" in text else text
    if isinstance(value, str):
        return value
    return "" if value is None else exactjson.spell(value).decode()


def _without_exponent(number: Decimal) -> str:
    if abs(number.adjusted()) > MOST_DIGITS:
        raise PermanentError(f"{number:.3E} would take over {MOST_DIGITS} digits to write. Correct it at the source.")
    return format(number, "f")
