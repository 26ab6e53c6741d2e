"""JSON in which a fraction is a Decimal, so that no number passes through a binary float."""

from decimal import Decimal

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode


def _in_full(number: Decimal) -> msgspec.Raw:
    return msgspec.Raw(format(number, "f") if abs(number.adjusted()) < 1000 else str(number))


# For people and other programs: 0.00000000 where `encode`, which is quicker, writes 0E-8.
spell = msgspec.json.Encoder(decimal_format=_in_full).encode
