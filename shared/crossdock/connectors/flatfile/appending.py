"""Appends that can be told apart afterwards as whole, absent or torn. All of it blocks: call it in a thread."""

import fcntl
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from crossdock.errors import InDoubtError, ThrottledError

SAMPLE = 256


@dataclass(frozen=True)
class Addition:
    offset: int
    data: bytes
    refused: Mapping[int, str]


class Intent(msgspec.Struct, frozen=True):
    offset: int
    length: int
    sha256: str
    inode: int
    before: str
    """The hash of the bytes before the offset, since inodes are used again."""
    start: bytes
    """The first bytes to be written, which tell a torn append from another program's."""
    replaced: bytes
    """What stood from the offset to the end of the file."""


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Readable:
    """An open file, as large as it was when it was opened."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path, self._descriptor = path, descriptor
        self.size = os.fstat(descriptor).st_size

    def close(self) -> None:
        os.close(self._descriptor)

    def start(self, length: int) -> bytes:
        return self._read(0, length)

    def end(self, length: int) -> bytes:
        return self._read(max(0, self.size - length), length)

    def _read(self, offset: int, length: int) -> bytes:
        return os.pread(self._descriptor, length, offset)


class Existing(Readable):
    """It is locked against a writer that has lost its claim and does not know yet."""

    def __init__(self, path: Path, *, create: bool) -> None:
        self._created = create and not path.exists()
        descriptor = os.open(path, os.O_RDWR | (os.O_CREAT if create else 0), 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(descriptor)
            if isinstance(error, BlockingIOError):
                raise ThrottledError(f"Another process has locked {path}.") from None
            raise
        super().__init__(path, descriptor)
        self._inode = os.fstat(descriptor).st_ino

    def close(self) -> None:
        """A file that was created for nothing is removed."""
        try:
            if self._created and not os.fstat(self._descriptor).st_size and self._is_in_place():
                self.path.unlink()
        finally:
            super().close()

    def intend(self, addition: Addition) -> Intent:
        offset, data = addition.offset, addition.data
        replaced = self._read(offset, self.size - offset)
        return Intent(offset, len(data), _hash(data), self._inode, self._before(offset), data[:SAMPLE], replaced)

    def write(self, intent: Intent, data: bytes) -> None:
        if not self._is_in_place() or os.fstat(self._descriptor).st_size != self.size:
            raise ThrottledError(f"{self.path} was moved or changed by another program.", seconds=0)
        try:
            self._write(intent.offset, data)
            self._flush()
        except OSError:
            self._undo(intent)
            raise

    def repair(self, intent: Intent) -> Literal["whole", "absent", "unknown"]:
        found = self._read(intent.offset, intent.length)
        if self._inode != intent.inode or self._before(intent.offset) != intent.before:
            return "unknown"
        if _hash(found) == intent.sha256:
            self._flush()
            return "whole"
        if not intent.offset <= self.size <= intent.offset + intent.length or not _is_torn(found, intent):
            return "unknown"
        self._undo(intent)
        return "absent"

    def _is_in_place(self) -> bool:
        return self.path.exists() and self.path.stat().st_ino == self._inode

    def _before(self, offset: int) -> str:
        return _hash(self._read(max(0, offset - SAMPLE), min(offset, SAMPLE)))

    def _write(self, offset: int, data: bytes) -> None:
        done = 0
        while done < len(data):
            done += os.pwrite(self._descriptor, memoryview(data)[done:], offset + done)

    def _flush(self) -> None:
        os.fsync(self._descriptor)
        if self._created or not self.size:
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def _undo(self, intent: Intent) -> None:
        try:
            os.ftruncate(self._descriptor, intent.offset + len(intent.replaced))
            self._write(intent.offset, intent.replaced)
            os.fsync(self._descriptor)
        except OSError as error:
            raise InDoubtError(f"A torn append to {self.path} cannot be removed: {error.strerror}.") from error


def _is_torn(found: bytes, intent: Intent) -> bool:
    """Each byte is the new one, the old one, or the zero that a power cut leaves."""
    old = intent.replaced.ljust(SAMPLE, b"\0")
    return all(byte in (new, was, 0) for byte, new, was in zip(found, intent.start, old, strict=False))
