"""Keeps the files that profiles and jobs name on this machine inside CROSSDOCK_FILE_FOLDERS."""

import os
from collections.abc import Sequence
from pathlib import Path

from crossdock import messengers
from crossdock.connectors.settings import Profile
from crossdock.errors import Problem

Folders = Sequence[Path] | None


def outside(profile: Profile, folders: Folders) -> list[Problem]:
    """No message repeats the path, which may be part of a credential."""
    strays = (key for key, path in profile.local_paths() if not is_allowed(path, folders))
    return [Problem(tuple(key.split(".")), refusal(folders)) for key in dict.fromkeys(strays)]


def is_stray(url: str, folders: Folders) -> bool:
    """Of one of a job's `notify.urls`."""
    return folders is not None and not all(is_allowed(path, folders) for path in messengers.local_paths(url))


def is_allowed(path: str, folders: Folders) -> bool:
    """A relative path would be another one in each process."""
    if folders is None:
        return True
    if not path.startswith("/") or "\0" in path:
        return False
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(os.path.realpath(folder)) for folder in folders)


def refusal(folders: Folders) -> str:
    return (
        "leads outside the folders that CROSSDOCK_FILE_FOLDERS allows. "
        f"Give an absolute path inside {' or '.join(map(str, folders or ()))}."
    )
