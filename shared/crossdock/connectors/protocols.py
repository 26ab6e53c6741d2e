"""What a connector offers. It raises only Crossdock's errors, and knows neither broker nor store."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Protocol

import msgspec

from crossdock.connectors.scale import Scale
from crossdock.connectors.settings import Execution, Extraction, Profile
from crossdock.mapping.shape import Shape

SourcePaths = frozenset[tuple[str, ...]]


class SourceRecord(msgspec.Struct, gc=False):
    key: str | None
    body: bytes
    """The record as a JSON object."""
    cursor: str | None = None
    error: str | None = None
    """Why the record cannot go on, where the source can tell."""
    stands_for: int | None = None
    """For a record that a user has edited, the hash of the source's own."""


@dataclass(frozen=True)
class Chunk:
    records: list[SourceRecord]
    position: Any = None
    """JSON from which a later read goes on after these records. None where it cannot go on from here."""


@dataclass(frozen=True)
class Floor:
    """The lowest cursor value that a scan needs. Records whose cursor is null are always needed."""

    value: str
    inclusive: bool


class Reader(Protocol):
    """One consistent view of a source, for one mapping."""

    @property
    def keys_are_unique(self) -> bool:
        """True where the source itself guarantees it, which saves checking."""

    @property
    def scale(self) -> Scale | None:
        """None for a mapping without a cursor."""

    def scan(self, floor: Floor | None, position: Any, size: int) -> AsyncGenerator[Chunk]:
        """Records in the order of their cursors, at most `size` and about 1 MiB to a chunk."""

    def fetch(self, keys: Sequence[str], size: int) -> AsyncGenerator[Chunk]:
        """Those of these records that exist."""


@dataclass(frozen=True)
class Delivery:
    """What a target knows of the run that it receives."""

    correlation_id: str
    started_at: datetime
    entity_type: str
    shape: dict[str, Shape]


@dataclass(frozen=True)
class Draft:
    """An append that is ready to be made."""

    data: bytes
    intent: Any
    """JSON from which `repair` can tell what became of the append."""
    refused: Mapping[int, str]
    """The reason for each payload that is left out, by its index."""


class Appender(Protocol):
    """A file that nobody else is writing."""

    async def draft(self, payloads: Sequence[dict[str, Any]]) -> Draft: ...

    async def append(self, draft: Draft) -> None:
        """Durable once it returns. After any error but InDoubtError, nothing has been written."""


class AppendTarget(Protocol):
    @property
    def file(self) -> str:
        """The same text for every profile that writes to the same file."""

    async def check(self) -> None:
        """Raises where a run could not deliver."""

    async def refusals(self, payloads: Sequence[dict[str, Any]]) -> Mapping[int, str]:
        """What an append would refuse. It changes nothing."""

    def open(self) -> AbstractAsyncContextManager[Appender]: ...

    async def repair(self, file: str, intent: Any) -> Literal["whole", "absent", "unknown"]:
        """Tells what became of an interrupted append, after cutting it off if it is torn."""


ColumnKind = Literal["text", "integer", "decimal", "boolean", "date", "time", "other"]


@dataclass(frozen=True)
class Table:
    """What a source says of one of its tables, for drafting a mapping."""

    columns: dict[str, ColumnKind]
    key: list[str]
    """The columns that it keeps unique. Empty where there are none, as in a view."""


@dataclass(frozen=True)
class Source:
    extraction: type[Extraction]
    open: Callable[[Any, Any, SourcePaths], AbstractAsyncContextManager[Reader]]
    """Takes the profile, the extraction and the paths that the mapping reads."""
    describe: Callable[[Any, str], Awaitable[Table]] | None = None
    """Takes the profile and a table's name."""


@dataclass(frozen=True)
class Target:
    execution: type[Execution]
    make: Callable[[Any, Any, Delivery], AppendTarget]
    """Takes the profile, the execution and the delivery."""


@dataclass(frozen=True)
class Connector:
    profile: type[Profile]
    probe: Callable[[Any], Awaitable[str]]
    """Takes the profile, and says what answered."""
    source: Source | None = None
    target: Target | None = None
