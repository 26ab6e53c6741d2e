"""Payloads that are decoded as they are read, so that a stretch of them is still in the cache when it is used."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec import Raw

from crossdock import exactjson
from crossdock.limits import STRETCH


class Payloads(Sequence[Any]):
    def __init__(self, bodies: Sequence[Raw]) -> None:
        self._bodies = bodies

    def __len__(self) -> int:
        return len(self._bodies)

    def __getitem__(self, at: int | slice) -> Any:
        if isinstance(at, slice):
            return exactjson.decode_all(self._bodies[at])
        return exactjson.decode(self._bodies[at])

    def __iter__(self) -> Iterator[Any]:
        for start in range(0, len(self), STRETCH):
            yield from self[start : start + STRETCH]
