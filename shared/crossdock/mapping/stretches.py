"""Readies a stretch of records, which are still JSON, for one of a plan's two functions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from crossdock import exactjson, limits
from crossdock.mapping import budget, inlining
from crossdock.mapping.badvalue import BadValue, FieldError
from crossdock.mapping.conventions import DECIMAL_COMMAS
from crossdock.mapping.inlining import Read

Change = Callable[[Any], Any]
Decode = Callable[[bytes], list[Any]]

UNREADABLE = (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError)
MOST_FIELDS = 500


class Pass:
    """`rules` are given where they are all that `change` does."""

    def __init__(self, change: Change, rules: Read | None) -> None:
        self.change = change
        self._for_fields = lru_cache(16)(lambda names: rules and _for_fields(rules, names))

    def ready(self, bodies: Sequence[msgspec.Raw]) -> tuple[Change, Sequence[Any]]:
        """A value for each, and the function of it whose result encodes as that of `change` would."""
        with suppress(*UNREADABLE):
            first = exactjson.decode(bodies[0]) if max(map(len, bodies)) <= limits.SMALL_BYTES else None
            if type(first) is dict and len(first) <= MOST_FIELDS and (quick := self._for_fields(tuple(first))):
                return quick[0], quick[1](exactjson.listed(bodies))
        with suppress(*UNREADABLE):
            return self.change, exactjson.decode_all(bodies)
        return lambda body: self.change(exactjson.decode(body)), bodies


def _for_fields(rules: Read, names: tuple[str, ...]) -> tuple[Change, Decode] | None:
    """Structs take a quarter less time than dicts. A record that has any other field does not decode as one."""
    try:
        if DECIMAL_COMMAS in names or not (build := inlining.over_structs(rules, names)):
            return None
        decode = exactjson.list_decoder(inlining.struct_type(names))
    except ValueError:  # No struct has a name that needs an escape.
        return None

    def change(record: Any) -> Any:
        budget.renew()
        try:
            return build(record)
        except BadValue as bad:
            raise FieldError(bad) from None

    return change, decode
