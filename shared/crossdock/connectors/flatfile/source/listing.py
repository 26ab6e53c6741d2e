"""Finds the files that a pattern names. It blocks."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from crossdock.connectors.flatfile.disks import check_folder
from crossdock.connectors.flatfile.disks.protocols import Disk, Entry
from crossdock.connectors.flatfile.staging import MANIFEST
from crossdock.errors import PermanentError

HIDDEN_OR_LOCK = (".", "~$")
NO_RECORDS = (MANIFEST, ".part", ".filepart", ".partial", ".crdownload", ".tmp", "~", "thumbs.db", "desktop.ini")


def matching(disk: Disk, directory: str, pattern: str) -> list[Entry]:
    check_folder(disk, "input", directory)
    steps = pattern.split("/")
    return newest_first(set(_walk(disk, directory, directory, [*steps, "*"] if steps[-1] == "**" else steps)))


def newest_first(entries: Iterable[Entry]) -> list[Entry]:
    """Of files that are equally old, the later name is taken for the newer one."""
    return sorted(entries, key=lambda entry: (entry.modified, entry.path), reverse=True)


def shown(path: str) -> str:
    """A path for a message. A file's name may hold bytes that are not text."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _walk(disk: Disk, directory: str, folder: str, steps: Sequence[str]) -> Iterator[Entry]:
    step, *rest = steps
    if step == "**":
        yield from _walk(disk, directory, folder, rest)
    for entry in disk.entries(folder):
        if not _matches(posixpath.basename(entry.path), step):
            continue
        if step == "**":  # It follows no link, since one could lead in a circle.
            yield from _walk(disk, directory, entry.path, steps) if entry.kind == "folder" else ()
        elif (found := _followed(disk, directory, entry)).kind == ("folder" if rest else "file"):
            yield from _walk(disk, directory, found.path, rest) if rest else [found]


def _matches(name: str, step: str) -> bool:
    name, step = name.casefold(), step.casefold()
    if name.startswith(HIDDEN_OR_LOCK) or (name.endswith(NO_RECORDS) and not step.endswith(NO_RECORDS)):
        return name == step
    return name == step or fnmatchcase(name, step)


def _followed(disk: Disk, directory: str, entry: Entry) -> Entry:
    if entry.kind != "link" or not (linked := disk.entry(entry.path)):
        return entry
    if not disk.resolve(entry.path).startswith(posixpath.join(disk.resolve(directory), "")):
        raise PermanentError(
            f"{disk.address}{entry.path} is a link that leads out of inputDirectory. Put the file itself there."
        )
    return replace(linked, path=entry.path)
