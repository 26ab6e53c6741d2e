"""Checks given configuration against what is stored, and against this installation's rules."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from crossdock.checking import parse
from crossdock.config import folders
from crossdock.config.checks import Findings, check
from crossdock.config.credentials import with_credentials
from crossdock.config.keeping import Kept, Steps, keep
from crossdock.config.loading import Loaded
from crossdock.config.models import KINDS, Document, Entry, Job, Kind
from crossdock.connectors.registry import find_connector
from crossdock.errors import PermanentError, Problem, UsageError
from crossdock.runs.site import Site
from crossdock.store import configuration
from crossdock.store.configuration import Stored
from crossdock.store.database import Db

T = TypeVar("T")
Shelf = dict[tuple[Kind, str], Stored]

# Only one, since each further thread would take more of the interpreter from the server's loop.
_compiler = ThreadPoolExecutor(1, "compiler")


@dataclass(frozen=True)
class Draft:
    entry: Entry
    """With the credentials that it keeps."""
    stored: Stored | None
    credentials: Document = field(repr=False)
    """The stored ones."""
    moves: list[Steps]


async def aside(work: Callable[[], T]) -> T:
    """For whatever compiles mappings, which can take seconds."""
    return await asyncio.get_running_loop().run_in_executor(_compiler, work)


async def shelf(db: Db) -> Shelf:
    return {(kind, each.name): each for kind in KINDS for each in await configuration.each(db, kind)}


async def vet(site: Site, loaded: Loaded, stored: Shelf) -> tuple[list[Draft], Findings]:
    return await aside(lambda: _vetted(site, loaded, stored))


def _vetted(site: Site, loaded: Loaded, stored: Shelf) -> tuple[list[Draft], Findings]:
    drafts, known = [], list(loaded.problems)
    refused: list[Problem] = []
    for entry in sorted(loaded.entries.values(), key=lambda each: KINDS.index(each.kind)):
        old = stored.get((entry.kind, entry.name))
        credentials = _credentials(site, old)
        earlier = with_credentials(old.document, credentials) if old else {}
        kept = keep(entry.kind, entry.document, earlier, is_remote=loaded.is_remote)
        drafts.append(Draft(replace(entry, document=kept.document), old, credentials, kept.moves))
        known += (_located(entry, each) for each in kept.problems)
        if entry.kind == "profile":
            may_borrow = not loaded.is_remote or bool(old and not kept.moves)
            refused += (_located(entry, each) for each in _overreach(site, kept, may_borrow))
        elif entry.kind == "job":
            refused += (_located(entry, each) for each in _stray_urls(site, kept))
    given = {(each.entry.kind, each.entry.name): each.entry for each in drafts}
    findings = check(given, {name: Entry(*name, each.document) for name, each in stored.items()}, known)
    return drafts, Findings(findings.problems + refused, findings.warnings)


def _credentials(site: Site, stored: Stored | None) -> Document:
    try:
        return site.vault.open(stored.credentials, stored.name) if stored else {}
    except PermanentError:  # Applying a profile again is how one recovers from a lost key.
        return {}


def _overreach(site: Site, kept: Kept, may_borrow: bool) -> Iterator[Problem]:
    """A profile that cannot be parsed is either reported by the checks, or has a secret and is checked when opened."""
    if isinstance(kept.document, dict):
        with suppress(UsageError):
            profile = parse(find_connector(str(kept.document.get("connector"))).profile, kept.document)
            yield from folders.outside(profile, site.settings.file_folders)
            yield from () if may_borrow else profile.borrowings()


def _stray_urls(site: Site, kept: Kept) -> Iterator[Problem]:
    with suppress(UsageError):  # The checks report it.
        notify, allowed = parse(Job, kept.document).notify, site.settings.file_folders
        for index, url in enumerate(notify.urls if notify else ()):
            if folders.is_stray(url.get_secret_value(), allowed):
                yield Problem(("notify", "urls", index), folders.refusal(allowed))


def _located(entry: Entry, problem: Problem) -> Problem:
    return replace(problem.under(f"{entry.kind}s", entry.name), file=entry.file)
