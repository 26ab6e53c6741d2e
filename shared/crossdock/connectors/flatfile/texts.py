"""Payload values as the text that stands in a file."""

from decimal import Decimal

from crossdock import exactjson
from crossdock.errors import PermanentError

MOST_DIGITS = 1000


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, Decimal):
        if abs(value.adjusted()) > MOST_DIGITS:
            raise PermanentError(
                f"{value:.3E} would take more than {MOST_DIGITS} digits to write. Correct it at the source."
            )
        return format(value, "f")
    return exactjson.encode(value).decode()
