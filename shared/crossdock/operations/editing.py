"""Changing one profile, mapping or job at a time, through the checks of `apply`."""

from typing import Any

from crossdock.config.checks import Findings
from crossdock.config.loading import Loaded, received
from crossdock.config.models import Entry, Kind
from crossdock.errors import UsageError
from crossdock.operations import configuring, versioning, vetting
from crossdock.operations.configuring import Change
from crossdock.operations.questions import Choice
from crossdock.runs.site import Site
from crossdock.store import configuration, locks


def sent(kind: Kind, name: str, document: Any) -> Loaded:
    return received({f"{kind}s": {name: document}})


async def validate(site: Site, loaded: Loaded, *, alone: bool = False) -> Findings:
    """It may use what is stored. Unless `alone`, the stored jobs that use it are checked too."""
    async with site.store.connection() as db:
        stored = await vetting.shelf(db)
    among = {key: each for key, each in stored.items() if key in loaded.entries} if alone else stored
    return (await vetting.vet(site, loaded, among))[1]


async def put(
    site: Site, kind: Kind, name: str, document: Any, based_on: int | None, choice: Choice, *, dry_run: bool = False
) -> Change:
    """Of a document that came over HTTP."""
    loaded = await vetting.aside(lambda: sent(kind, name, document))
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        await versioning.check_current(db, kind, name, based_on)
        [change], _ = await configuring.apply_within(site, db, loaded, choice, dry_run=dry_run)
    return change


async def revert(
    site: Site,
    kind: Kind,
    name: str,
    number: int,
    choice: Choice,
    *,
    is_remote: bool,
    based_on: int | None = None,
    dry_run: bool = False,
) -> Change:
    """Stores an earlier version as a new one, with today's credentials."""
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        version = await versioning.find(db, kind, name, number)
        if (document := version["document"]) is None:
            raise UsageError(f"Version {number} is the {kind}'s deletion. Choose another, or delete it again.")
        await versioning.check_current(db, kind, name, based_on)
        if kind == "job" and (today := (await configuration.everything(db)).get((kind, name))):
            document = versioning.with_urls_of(today.document, document)
        of_settings = [each for each in version["placeholders"] if each["values"]]
        entry = Entry(kind, name, document, f"(version {number})", of_settings)
        loaded = Loaded({(kind, name): entry}, is_remote=is_remote)
        [change], _ = await configuring.apply_within(site, db, loaded, choice, dry_run=dry_run, is_revert=True)
    return change
