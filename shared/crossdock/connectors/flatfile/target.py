"""The flatfile target: a step's file, opened for appending, and revealed at the end where it is staged."""

import os
import posixpath
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

import msgspec

from crossdock.connectors.filing import Draft
from crossdock.connectors.flatfile.appending import Existing, Intent, Readable
from crossdock.connectors.flatfile.csvfile import CsvFile
from crossdock.connectors.flatfile.disks import blocking, check_folder, connect
from crossdock.connectors.flatfile.disks.protocols import Disk
from crossdock.connectors.flatfile.filenames import filename
from crossdock.connectors.flatfile.settings import FlatFileExecution, FlatFileProfile
from crossdock.connectors.flatfile.staging import Seal, Staged, staging_path
from crossdock.connectors.flatfile.xmlfile import XmlFile
from crossdock.connectors.writing import Delivery
from crossdock.errors import PermanentError

T = TypeVar("T")


class FlatFileTarget:
    def __init__(self, profile: FlatFileProfile, execution: FlatFileExecution, delivery: Delivery) -> None:
        self._profile, self._directory = profile, profile.directory("output")
        self._address = profile.sftp.address if profile.sftp else ""
        self._format = (
            CsvFile(profile, execution, delivery.shape) if profile.format == "csv" else XmlFile(execution.xml)
        )
        self.is_remote, self.is_staged = profile.sftp is not None, profile.is_atomic
        final = PurePosixPath(self._directory, filename(profile.filename_pattern, profile.format, delivery))
        path = staging_path(final, delivery) if self.is_staged else final
        self._path = posixpath.normpath(path) if self.is_remote else os.path.realpath(path)
        self.file = self._address + self._path

    async def check(self) -> None:
        await self._with(self._address + self._directory, lambda disk, path: check_folder(disk, "output", path))

    async def refusals(self, payloads: Sequence[dict[str, Any]]) -> Mapping[int, str]:
        def refusals(disk: Disk, path: str) -> Mapping[int, str]:
            if not disk.entry(path):
                return self._format.addition(Readable(self.file, None), payloads).refused
            with closing(disk.open(path, "read")) as file:
                return self._format.addition(Readable(self.file, file), payloads).refused

        return await self._with(self.file, refusals)

    @asynccontextmanager
    async def open(self) -> AsyncIterator["OpenFile"]:
        held = ExitStack()
        try:
            yield OpenFile(await blocking("write", self.file, lambda: self._open(held)), self._format)
        finally:
            await blocking("write", self.file, held.close)

    def _open(self, held: ExitStack) -> Existing:
        disk = held.enter_context(closing(connect(self._profile.sftp)))
        # A missing output directory may be a missing mount, so only folders inside it are created.
        if "/" in self._profile.filename_pattern and disk.entry(self._directory):
            disk.make_folders(posixpath.dirname(self._path))
        return held.enter_context(closing(Existing(disk, self._path, create=True)))

    async def repair(self, file: str, intent: Any) -> Literal["whole", "absent", "unknown"]:
        def repair(disk: Disk, path: str) -> Literal["whole", "absent", "unknown"]:
            try:
                existing = Existing(disk, path, create=False)
            except FileNotFoundError:
                return "unknown"
            with closing(existing):
                return existing.repair(msgspec.convert(intent, Intent))

        return await self._with(file, repair)

    async def seal(self, file: str) -> Any:
        seal = await self._with(file, lambda disk, path: Staged(disk, path).seal(manifest=self._profile.manifest))
        return msgspec.to_builtins(seal)

    async def reveal(self, file: str, seal: Any, records: int) -> str | None:
        def reveal(disk: Disk, path: str) -> str | None:
            final = Staged(disk, path).reveal(msgspec.convert(seal, Seal), records)
            return final and disk.address + final

        return await self._with(file, reveal)

    async def discard(self, file: str) -> None:
        await self._with(file, lambda disk, path: Staged(disk, path).discard())

    async def _with(self, file: str, work: Callable[[Disk, str], T]) -> T:
        """The file may be from a time when the profile named another place."""
        is_local = file.startswith("/")
        if not is_local and not (self._address and file.startswith(f"{self._address}/")):
            raise PermanentError(f"{file} is on a server that the profile no longer names. Put its sftp.host back.")

        def connected() -> T:
            with closing(connect(None if is_local else self._profile.sftp)) as disk:
                return work(disk, file.removeprefix(disk.address))

        return await blocking("write", file, connected)


class OpenFile:
    def __init__(self, existing: Existing, format: CsvFile | XmlFile) -> None:
        self._existing, self._format = existing, format

    async def draft(self, payloads: Sequence[dict[str, Any]]) -> Draft:
        def draft() -> Draft:
            addition = self._format.addition(self._existing, payloads)
            intent = msgspec.to_builtins(self._existing.intend(addition))
            return Draft(addition.data, intent, addition.refused, begins=addition.offset == 0)

        return await blocking("write", self._existing.path, draft)

    async def append(self, draft: Draft) -> None:
        intent = msgspec.convert(draft.intent, Intent)
        await blocking("write", self._existing.path, lambda: self._existing.write(intent, draft.data))
