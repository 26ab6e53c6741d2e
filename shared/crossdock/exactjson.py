"""JSON in which a fraction is a Decimal, so that no number passes through a binary float."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import msgspec

UNREADABLE = (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError)

_encoder = msgspec.json.Encoder(decimal_format="number")
encode = _encoder.encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode


def decode_all(bodies: Sequence[msgspec.Raw]) -> list[Any]:
    """Of bodies that each hold one value. Together they take half the time."""
    values: list[Any] = decode(encode(bodies))
    return values


def encode_each(values: Sequence[Any]) -> list[bytes]:
    return _encoder.encode_lines(values).split(b"\n")[:-1]


def _in_full(number: Decimal) -> msgspec.Raw:
    return msgspec.Raw(format(number, "f") if abs(number.adjusted()) < 1000 else str(number))


# For people and other programs: 0.00000000 where `encode`, which is quicker, writes 0E-8.
spell = msgspec.json.Encoder(decimal_format=_in_full).encode
