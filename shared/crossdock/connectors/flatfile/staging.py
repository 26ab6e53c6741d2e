"""A file that is written under a hidden name, and appears only when it is complete. All of it blocks."""

import hashlib
from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import PurePosixPath

import msgspec

from crossdock.connectors.flatfile.disks.protocols import Disk, blocks
from crossdock.connectors.writing import Delivery

MANIFEST = ".manifest.json"


class Seal(msgspec.Struct, frozen=True):
    name: str
    size: int
    sha256: str | None
    """None for a file that gets no manifest."""


def staging_path(final: PurePosixPath, delivery: Delivery) -> PurePosixPath:
    # A step's number alone could come again from another Crossdock, or from a restored database.
    step = f"{delivery.correlation_id} {delivery.started_at.timestamp()} {delivery.step}"
    return final.with_name(f".{final.name}.{hashlib.sha256(step.encode()).hexdigest()[:16]}.part")


class Staged:
    def __init__(self, disk: Disk, path: str) -> None:
        self._disk, self._path = disk, path
        self._wanted = PurePosixPath(path).with_name(PurePosixPath(path).name[1:].rsplit(".", 2)[0])
        self._manifest = f"{path.removesuffix('.part')}.sum.part"

    def seal(self, *, manifest: bool) -> Seal | None:
        if not (entry := self._disk.entry(self._path)):
            return None
        sha256 = self._sha256() if manifest else None
        number = _first_free(lambda number: self._is_free(self._numbered(number), manifest=manifest))
        return Seal(self._numbered(number).name, entry.size, sha256)

    def reveal(self, seal: Seal, records: int) -> str | None:
        """Each hidden file that is still there is work still to do, whatever the receiver has taken since."""
        final = self._wanted.with_name(seal.name)
        if self._disk.entry(self._path):
            if seal.sha256:
                self._stage_manifest(seal, records)
            if not self._disk.move(self._path, str(final)):
                return None
        self._disk.flush_folder(str(final.parent))
        if seal.sha256 and self._disk.entry(self._manifest):
            self._reveal_manifest(final)
        return str(final)

    def discard(self) -> None:
        self._disk.remove(self._manifest)
        self._disk.remove(self._path)

    def _numbered(self, number: int) -> PurePosixPath:
        return self._wanted.with_stem(f"{self._wanted.stem}_{number}") if number > 1 else self._wanted

    def _is_free(self, path: PurePosixPath, *, manifest: bool) -> bool:
        return not self._disk.entry(str(path)) and not (manifest and self._disk.entry(f"{path}{MANIFEST}"))

    def _sha256(self) -> str:
        digest = hashlib.sha256()
        with closing(self._disk.open(self._path, "read")) as file:
            for block in blocks(file):
                digest.update(block)
        return digest.hexdigest()

    def _stage_manifest(self, seal: Seal, records: int) -> None:
        facts = {"file": seal.name, "count": records, "bytes": seal.size, "sha256": seal.sha256}
        self._disk.remove(self._manifest)
        with closing(self._disk.open(self._manifest, "create")) as file:
            file.write(0, msgspec.json.format(msgspec.json.encode(facts)) + b"\n")
            file.flush()
        self._disk.flush_folder(str(self._wanted.parent))

    def _reveal_manifest(self, final: PurePosixPath) -> None:
        """Its name is taken only if the receiver took the file early, and another has come in its place."""
        for number in count(1):
            if self._disk.move(self._manifest, f"{final}{f'.{number}' if number > 1 else ''}{MANIFEST}"):
                break
        self._disk.flush_folder(str(final.parent))


def _first_free(is_free: Callable[[int], bool]) -> int:
    """In a few looks, though a receiver that clears nothing away has thousands of files."""
    free = 1
    while not is_free(free):
        free *= 2
    return bisect_left(range(free), True, lo=free // 2 + 1, key=is_free)
