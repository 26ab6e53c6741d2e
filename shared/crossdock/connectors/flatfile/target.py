"""The flatfile target: a run's file, opened for appending, with the system's errors put into words."""

import asyncio
import errno
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from crossdock.connectors.context import Context
from crossdock.connectors.filing import Draft
from crossdock.connectors.flatfile.appending import Existing, Intent, Readable
from crossdock.connectors.flatfile.csvfile import CsvFile
from crossdock.connectors.flatfile.filenames import filename
from crossdock.connectors.flatfile.settings import FlatFileExecution, FlatFileProfile
from crossdock.connectors.flatfile.xmlfile import XmlFile
from crossdock.connectors.writing import Delivery
from crossdock.errors import PermanentError, TransientError

T = TypeVar("T")

NEEDS_A_PERSON = (errno.EACCES, errno.EPERM, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EEXIST)


class FlatFileTarget:
    is_remote = is_staged = False

    def __init__(self, profile: FlatFileProfile, execution: FlatFileExecution, delivery: Delivery) -> None:
        self._directory = Path(profile.output_directory)
        self._path = self._directory / filename(profile.filename_pattern, profile.format, delivery)
        self._format = (
            CsvFile(profile, execution, delivery.shape) if profile.format == "csv" else XmlFile(execution.xml)
        )
        self.file = os.path.realpath(self._path)

    async def check(self) -> None:
        await _check(self._directory)

    async def refusals(self, payloads: Sequence[dict[str, Any]]) -> Mapping[int, str]:
        def refusals() -> Mapping[int, str]:
            descriptor = os.open(self._path if self._path.exists() else os.devnull, os.O_RDONLY)
            with closing(Readable(self._path, descriptor)) as file:
                return self._format.addition(file, payloads).refused

        return await _blocking(self._path, refusals)

    @asynccontextmanager
    async def open(self) -> AsyncIterator["OpenFile"]:
        existing = await _blocking(self._path, self._open)
        try:
            yield OpenFile(existing, self._format)
        finally:
            await _blocking(self._path, existing.close)

    def _open(self) -> Existing:
        # A missing output directory may be a missing mount, so only folders inside it are created.
        if self._directory.is_dir():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        return Existing(Path(self.file), create=True)

    async def repair(self, file: str, intent: Any) -> Literal["whole", "absent", "unknown"]:
        def repair() -> Literal["whole", "absent", "unknown"]:
            try:
                existing = Existing(Path(file), create=False)
            except FileNotFoundError:
                return "unknown"
            with closing(existing):
                return existing.repair(msgspec.convert(intent, Intent))

        return await _blocking(Path(file), repair)


class OpenFile:
    def __init__(self, existing: Existing, format: CsvFile | XmlFile) -> None:
        self._existing, self._format = existing, format

    async def draft(self, payloads: Sequence[dict[str, Any]]) -> Draft:
        def draft() -> Draft:
            addition = self._format.addition(self._existing, payloads)
            return Draft(addition.data, msgspec.to_builtins(self._existing.intend(addition)), addition.refused)

        return await _blocking(self._existing.path, draft)

    async def append(self, draft: Draft) -> None:
        intent = msgspec.convert(draft.intent, Intent)
        await _blocking(self._existing.path, lambda: self._existing.write(intent, draft.data))


async def probe(profile: FlatFileProfile, context: Context) -> str:
    await _check(Path(profile.output_directory))
    return f"The output directory {profile.output_directory} is there and writable."


async def _check(directory: Path) -> None:
    def check() -> None:
        if not directory.is_dir():
            state = "is not a folder" if directory.exists() else "does not exist"
            raise PermanentError(
                f"The output directory {directory} {state}. Create it, or correct the profile's outputDirectory."
            )
        if not os.access(directory, os.W_OK | os.X_OK):
            raise PermanentError(f"The output directory {directory} is not writable. Give the workers' user access.")

    await _blocking(directory, check)


async def _blocking(path: Path, work: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(work)
    except OSError as error:
        kind = PermanentError if error.errno in NEEDS_A_PERSON else TransientError
        raise kind(
            f"Cannot write {path}: {error.strerror}. Check the folder, its permissions and the free space."
        ) from error
