"""Changing one profile, mapping or job at a time, through the checks of `apply`."""

from typing import Any

from crossdock.config.checks import Findings
from crossdock.config.loading import Loaded, received
from crossdock.config.models import Document, Entry, Kind
from crossdock.errors import UsageError
from crossdock.operations import configuring, versioning, vetting
from crossdock.operations.addresses import Choice
from crossdock.operations.configuring import Change
from crossdock.runs.site import Site
from crossdock.store import configuration, locks
from crossdock.store.database import Db


def sent(kind: Kind, name: str, document: Any) -> Loaded:
    return received({f"{kind}s": {name: document}})


async def validate(site: Site, loaded: Loaded) -> Findings:
    """It may use what is stored."""
    async with site.store.connection() as db:
        stored = await vetting.shelf(db)
    return (await vetting.vet(site, loaded, stored))[1]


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
        if (document := (await versioning.find(db, kind, name, number))["document"]) is None:
            raise UsageError(f"Version {number} is the {kind}'s deletion. Choose another, or delete it again.")
        await versioning.check_current(db, kind, name, based_on)
        document = await _with_todays_urls(db, name, document) if kind == "job" else document
        loaded = Loaded({(kind, name): Entry(kind, name, document, f"(version {number})")}, is_remote=is_remote)
        [change], _ = await configuring.apply_within(site, db, loaded, choice, dry_run=dry_run, is_revert=True)
    return change


async def _with_todays_urls(db: Db, name: str, job: Document) -> Document:
    """A version knows only how many it had."""
    today = next((it.document.get("notify") for it in await configuration.each(db, "job") if it.name == name), None)
    return job | {"notify": job["notify"] | {"urls": today["urls"]}} if today and job.get("notify") else job
