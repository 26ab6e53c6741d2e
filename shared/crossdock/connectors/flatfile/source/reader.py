"""Goes through the matching files, newest first, from a position that holds whatever has changed in them."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import aclosing, asynccontextmanager, closing
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import Any, TypeVar

import msgspec
import xxhash

from crossdock.connectors.context import Context
from crossdock.connectors.flatfile.disks import blocking, connect
from crossdock.connectors.flatfile.disks.protocols import Entry
from crossdock.connectors.flatfile.settings import FlatFileProfile
from crossdock.connectors.flatfile.source.listing import matching
from crossdock.connectors.flatfile.source.settings import FlatFileExtraction
from crossdock.connectors.flatfile.source.wishes import Wishes
from crossdock.connectors.reading import Chunk, Floor, SourcePaths, SourceRecord
from crossdock.connectors.scale import Scale
from crossdock.errors import LoginError, PermanentError
from crossdock.limits import BATCH_BYTES

T = TypeVar("T")


class Position(msgspec.Struct):
    done: list[str] = []
    """The stamps of the files that were read to their end."""
    file: str = ""
    count: int = 0
    digest: int = 0
    """Of that file's first `count` records. If they are no longer the same, it is read from its start."""


class Filling:
    """The chunk that is being filled. Small files share one."""

    def __init__(self, position: Position, size: int) -> None:
        self.position, self._size, self._weight = position, size, 0
        self.records: list[SourceRecord] = []

    def resume(self, entry: Entry, read: Callable[[], Generator[SourceRecord]]) -> Generator[SourceRecord]:
        at = self.position
        if at.file == _name(entry):
            with closing(read()) as records:
                digest = 0
                for record in islice(records, at.count):
                    digest = _digest(record, digest)
                if digest == at.digest:
                    yield from records
                    return
        at.file, at.count, at.digest = _name(entry), 0, 0
        yield from read()

    def fill(self, records: Generator[SourceRecord]) -> bool:
        """Whether it is full. If not, the file has ended."""
        at = self.position
        for record in records:
            self.records.append(record)
            at.count, at.digest, self._weight = (
                at.count + 1,
                _digest(record, at.digest),
                self._weight + len(record.body),
            )
            if len(self.records) >= self._size or self._weight >= BATCH_BYTES:
                return True
        return False

    def end_file(self, entry: Entry) -> None:
        self.position = Position([*self.position.done, _stamp(entry)])

    def take(self) -> Chunk:
        records, self.records, self._weight = self.records, [], 0
        return Chunk(records, msgspec.to_builtins(self.position))


class FileReader:
    keys_are_unique = is_ordered = keeps_records = False

    def __init__(self, wishes: Wishes, context: Context, thread: Executor) -> None:
        self._wishes, self._context, self._sftp, self._thread = wishes, context, wishes.profile.sftp, thread
        self.scale = Scale("unknown", now=datetime.now(UTC).isoformat()) if wishes.extraction.cursor else None

    async def scan(self, floor: Floor | None, position: Any, size: int) -> AsyncGenerator[Chunk]:
        """A file that cannot be read fails the read, but only after the others have had their turn."""
        filling, failures = Filling(msgspec.convert(position or {}, Position), size), []
        for entry in await self._unread(filling.position):
            await self._context.pace()
            try:
                with closing(filling.resume(entry, partial(self._records, entry))) as records:
                    while await self._in_thread(entry.path, partial(filling.fill, records)):
                        yield filling.take()
                filling.end_file(entry)
            except LoginError:
                raise
            except PermanentError as error:
                failures.append(str(error))
        if filling.records:
            yield filling.take()
        if failures:
            others = f" Of the other files, {len(failures) - 1} cannot be read either." if failures[1:] else ""
            raise PermanentError(failures[0] + others)

    async def fetch(self, keys: Sequence[str], size: int) -> AsyncGenerator[Chunk]:
        wanted = set(keys)
        async with aclosing(self.scan(None, None, size)) as chunks:
            async for chunk in chunks:
                if found := [record for record in chunk.records if record.key in wanted]:
                    yield Chunk(found)

    def _records(self, entry: Entry) -> Generator[SourceRecord]:
        # Imported late, so that checking a configuration does not pay for the parsers.
        from crossdock.connectors.flatfile.source.records import records_of

        return records_of(entry, self._wishes)

    async def _unread(self, position: Position) -> list[Entry]:
        directory, extraction = self._wishes.profile.directory("input"), self._wishes.extraction

        def listed() -> list[Entry]:
            with closing(connect(self._sftp)) as disk:
                return matching(disk, directory, extraction.files)

        entries, done = await self._in_thread(directory, listed), set(position.done)
        entries.sort(key=lambda entry: _name(entry) != position.file)  # The file that was begun is finished first.
        picked = entries[:1] if extraction.pick == "newest" else entries
        return [entry for entry in picked if _stamp(entry) not in done]

    async def _in_thread(self, path: str, work: Callable[[], T]) -> T:
        """A thread cannot be stopped, so a read that is cancelled waits for it before it closes the file."""
        place = (self._sftp.address if self._sftp else "") + path
        task = asyncio.create_task(blocking("read", place, work, self._thread))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            await asyncio.gather(task, return_exceptions=True)
            raise


@asynccontextmanager
async def open_reader(
    profile: FlatFileProfile, extraction: FlatFileExtraction, mapped: SourcePaths, context: Context
) -> AsyncIterator[FileReader]:
    # Always the same thread, since an lxml parser that goes on in another one corrupts memory.
    thread = ThreadPoolExecutor(1, "flatfile-reader")
    try:
        yield FileReader(Wishes(profile, extraction, mapped), context, thread)
    finally:
        thread.shutdown(wait=False)


def _name(entry: Entry) -> str:
    """A file's own name may hold bytes that JSON cannot."""
    return xxhash.xxh3_64_hexdigest(os.fsencode(entry.path))


def _stamp(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(f"{_name(entry)} {entry.size} {entry.modified}".encode())


def _digest(record: SourceRecord, before: int) -> int:
    return xxhash.xxh3_64_intdigest(record.body, before)
