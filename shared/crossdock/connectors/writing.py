"""What a target that holds records offers. When to find, create, update or skip is decided by Crossdock."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Protocol

from crossdock.errors import CrossdockError
from crossdock.mapping.shape import Shape


@dataclass(frozen=True)
class Delivery:
    """What a target knows of the run that it receives."""

    correlation_id: str
    started_at: datetime
    entity_type: str
    shape: dict[str, Shape]
    step: int = 0
    reads_answers: bool = True
    """False where nothing will look at the `record` with which a create or an update is answered."""


@dataclass(frozen=True, init=False)
class Outgoing:
    key: str
    payload: dict[str, Any]
    """Decoded JSON, with Decimal for fractions. The payloads of one call may differ in their fields."""
    target_id: str | None
    """None for a create, and for an update of a record whose id the target never told."""
    idempotency_key: str
    """The same for every attempt at one create."""

    def __init__(self, key: str, payload: dict[str, Any], target_id: str | None, idempotency_key: str) -> None:
        own = self.__dict__  # The __init__ that a frozen dataclass is given takes twice as long.
        own["key"], own["payload"] = key, payload
        own["target_id"], own["idempotency_key"] = target_id, idempotency_key


@dataclass(frozen=True, init=False)
class Held:
    """A record as the target holds it."""

    target_id: str | None
    record: Any = None
    """JSON, which a writeback reads as `response`."""

    def __init__(self, target_id: str | None, record: Any = None) -> None:
        own = self.__dict__
        own["target_id"], own["record"] = target_id, record


class Sink(Protocol):
    """Several calls may be under way at once, unless `batch_size` is above 1.

    A call gives an answer for each record, in order. An error that it raises stands for all of them.
    Only InDoubtError leaves open whether a write took effect: after any other, it did not.
    """

    @property
    def batch_size(self) -> int:
        """The most records in one call."""

    @property
    def timeout(self) -> float:
        """The most seconds after `Context.pace` at which a write can still take effect."""

    @property
    def can_find(self) -> bool:
        """Whether the mapping says how to recognize a record. If not, `find` is never called."""

    @property
    def is_idempotent(self) -> bool:
        """Whether a create that is sent again, with its idempotency key, makes no second record."""

    async def find(self, records: Sequence[Outgoing]) -> Sequence[Sequence[Held] | CrossdockError]:
        """What matches each. Two hits are enough to tell that there are several. It changes nothing."""

    async def create(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]: ...

    async def update(self, records: Sequence[Outgoing]) -> Sequence[Held | CrossdockError]:
        """Sets the payload's fields and leaves the others. GoneError is for a record that is no longer there."""
