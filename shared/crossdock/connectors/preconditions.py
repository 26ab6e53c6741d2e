"""What a Scribe offers that can itself look at records before it writes to them."""

from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

from crossdock.connectors.reading import Note
from crossdock.errors import CrossdockError

ChangeCheck = Callable[[Mapping[str, dict[str, Any]]], Awaitable[Collection[str]]]
"""Takes the records that the Scribe sees now, by key, and returns the keys of those that must be left alone."""


@runtime_checkable
class ConditionalScribe(Protocol):
    """For any other Scribe, Crossdock reads each record by its key just before the write, if the Reader can."""

    @property
    def locks_records(self) -> bool:
        """Whether nobody else can change a record between the check and the write."""

    async def write_unless(self, notes: Sequence[Note], changed: ChangeCheck) -> Sequence[CrossdockError | None]:
        """Like `write`, after one call of the check. A record that is left alone is answered with None."""
