"""Takes a stretch of records through rules that each read one path, all at once and as structs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import msgspec

from crossdock import exactjson, limits, structs
from crossdock.mapping import budget, inlining
from crossdock.mapping.conventions import DECIMAL_COMMAS
from crossdock.mapping.inlining import Convert, Read
from crossdock.structs import Names

Change = Callable[[dict[str, Any]], dict[str, Any] | None]

ROOM = 16 * limits.MIB


@dataclass(frozen=True)
class Pass:
    """One of a plan's two functions."""

    change: Change
    rules: Read | None
    """Given where they are all that `change` does, and hold no plug-in, which might take any time or memory."""
    written: int
    """Their size as JSON, which bounds the fixed values that they add to a record."""

    def together(self, bodies: Sequence[msgspec.Raw]) -> list[bytes] | None:
        """What `change` would make of each, encoded and within the limits. None where they must go one by one."""
        if not self.rules or not (ways := inlining.count_reads(self.rules)):
            return None
        sizes = list(map(len, bodies))
        if max(sizes) > limits.SMALL_BYTES or len(bodies) * self.written + ways * sum(sizes) > ROOM:
            return None
        names = structs.names_of_first(bodies)
        if DECIMAL_COMMAS in names or not (build := self._over(names)):
            return None
        if (records := structs.decode_all(bodies, names)) is None:
            return None
        budget.renew()  # What all of them can do on one record's allowance, each can do on its own.
        try:
            made = exactjson.encode_each(list(map(build, records)))
        except Exception:
            return None
        return made if limits.are_plain(made) else None

    @cached_property
    def _over(self) -> Callable[[Names], Convert | None]:
        assert self.rules
        return lru_cache(16)(partial(inlining.over_structs, self.rules))
