"""JSON in which a fraction is a Decimal, so that no number passes through a binary float."""

from decimal import Decimal

import msgspec

encode = msgspec.json.Encoder(decimal_format="number").encode
decode = msgspec.json.Decoder(float_hook=Decimal).decode
