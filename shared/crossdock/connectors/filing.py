"""What a target that appends to files offers."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Any, Literal, Protocol


@dataclass(frozen=True)
class Draft:
    """An append that is ready to be made."""

    data: bytes
    intent: Any
    """JSON from which `repair` can tell what became of the append."""
    refused: Mapping[int, str]
    """The reason for each payload that is left out, by its index."""
    begins: bool = False
    """Whether the file holds no record yet."""


class Appender(Protocol):
    """A file that nobody else is writing."""

    async def draft(self, payloads: Sequence[dict[str, Any]]) -> Draft: ...

    async def append(self, draft: Draft) -> None:
        """Durable once it returns. After any error but InDoubtError, nothing has been written."""


class AppendTarget(Protocol):
    """A `file` that is passed in was once the `file` of a target of this profile, perhaps in an earlier run."""

    @property
    def file(self) -> str:
        """The same text for every profile that writes to the same file. It holds no credential."""

    @property
    def is_remote(self) -> bool: ...

    @property
    def is_staged(self) -> bool:
        """Whether `file` is a hidden one of this step alone, which receivers get only by `seal` and `reveal`."""

    async def check(self) -> None:
        """Raises where a run could not deliver."""

    async def refusals(self, payloads: Sequence[dict[str, Any]]) -> Mapping[int, str]:
        """What an append would refuse. It changes nothing."""

    def open(self) -> AbstractAsyncContextManager[Appender]: ...

    async def repair(self, file: str, intent: Any) -> Literal["whole", "absent", "unknown"]:
        """Tells what became of an interrupted append, after cutting it off if it is torn."""

    async def seal(self, file: str) -> Any:
        """JSON that says under which free name a staged file is to appear. None if the file is not there."""

    async def reveal(self, file: str, seal: Any, records: int) -> str | None:
        """Gives the file its sealed name, and says where it is. A repeat after a crash finishes the work.

        None where another file has taken the name since, so that it must be sealed again.
        """

    async def discard(self, file: str) -> None:
        """Removes a staged file, if it is there."""
