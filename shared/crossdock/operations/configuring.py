"""Stores configuration: all of it, or none."""

from collections.abc import Iterator
from typing import Any, Literal

from crossdock import exactjson
from crossdock.config.checks import check
from crossdock.config.credentials import HIDDEN, split_credentials
from crossdock.config.loading import Loaded
from crossdock.config.models import KINDS, Document, Entry, Kind
from crossdock.errors import ConfigurationError, PermanentError, Problem
from crossdock.keys import key_fields
from crossdock.operations import addresses
from crossdock.operations.addresses import Choice
from crossdock.runs.reports import Report
from crossdock.runs.site import Site
from crossdock.store import configuration, ledger, locks
from crossdock.store.configuration import Stored
from crossdock.store.database import Db


class Difference(Report, frozen=True):
    path: str
    before: Any
    after: Any


class Change(Report, frozen=True):
    kind: Kind
    name: str
    change: Literal["created", "updated", "unchanged"]
    differences: list[Difference]


async def apply(
    site: Site, loaded: Loaded, choice: Choice = None, *, dry_run: bool
) -> tuple[list[Change], list[Problem]]:
    """Gives what changes, and warnings."""
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        findings = check(loaded.entries, await configuration.everything(db), loaded.problems)
        if findings.problems:
            raise ConfigurationError(findings.problems)
        stored = {(kind, each.name): each for kind in KINDS for each in await configuration.each(db, kind)}
        changes = []
        for entry in sorted(loaded.entries.values(), key=lambda each: KINDS.index(each.kind)):
            document, credentials = split_credentials(entry.document, entry.kind)
            changes.append(_change(site, entry, document, credentials, stored.get((entry.kind, entry.name))))
            if old := stored.get((entry.kind, entry.name)):
                findings.warnings += await _consequences(db, entry, old)
            if entry.kind == "profile":
                findings.problems += await addresses.guard(db, entry, choice, dry_run=dry_run)
            if changes[-1].change != "unchanged" and not dry_run:
                await configuration.save(db, entry.kind, entry.name, document, site.vault.seal(credentials))
                if entry.kind == "profile":
                    await configuration.save_address(db, entry.name, addresses.of(entry.document))
        if findings.problems:
            raise ConfigurationError(findings.problems)
    return changes, findings.warnings


async def _consequences(db: Db, entry: Entry, stored: Stored) -> list[Problem]:
    """What a change to a mapping that has run means for the records that it has already met."""
    if entry.kind != "mapping" or not await ledger.knows_mapping(db, stored.id):
        return []
    old, new, warnings = stored.document.get("extraction") or {}, entry.document.get("extraction") or {}, {}
    if key_fields(old) != key_fields(new):
        warnings["extraction", "key"] = (
            "the ledger knows the records by their old keys, so each will be sent again, as a new one, when it is "
            "next read. Tell the receiver, or change the key back before the next run."
        )
    if new.get("cursor") and old.get("query") and new.get("query") not in (None, old["query"]):
        warnings["extraction", "query"] = (
            "the cursor stays. If the query now returns older rows too, use `crossdock cursor reset`."
        )
    old, new = stored.document.get("execution") or {}, entry.document.get("execution") or {}
    for key in ("table", "id", "createdId"):
        if (before := old.get(key)) and before != new.get(key):
            warnings["execution", key] = (
                f'the ledger\'s ids are those of "{before}". Unless they still name the same records, use '
                "`crossdock ledger forget` before the next run, or updates will reach the wrong ones."
            )
    return [Problem(("mappings", entry.name, *path), text, entry.file) for path, text in warnings.items()]


def _change(site: Site, entry: Entry, document: Document, credentials: Document, stored: Stored | None) -> Change:
    if not stored:
        return Change(entry.kind, entry.name, "created", [])
    earlier = _credentials(site, stored)
    differences = list(_differences(stored.document, document, "", ordered=False))
    shown = tuple(f"{each.path}." for each in differences)
    changed = (path for path in credentials if earlier.get(path) != credentials[path])
    differences += (Difference(path, HIDDEN, HIDDEN) for path in changed if not f"{path}.".startswith(shown))
    return Change(entry.kind, entry.name, "updated" if differences else "unchanged", differences)


def _credentials(site: Site, stored: Stored) -> Document:
    try:
        return site.vault.open(stored.credentials, stored.name)
    except PermanentError:  # Applying a profile again is how one recovers from a lost key.
        return {}


def _differences(before: Any, after: Any, path: str, *, ordered: bool) -> Iterator[Difference]:
    """The order of keys counts only where it is the order of a file's columns."""
    if not isinstance(before, dict) or not isinstance(after, dict):
        if exactjson.encode(before) != exactjson.encode(after):
            yield Difference(path, before, after)
        return
    for key in {**before, **after}:
        below = f"{path}.{key}" if path else key
        if (key in before) != (key in after):
            yield Difference(below, before.get(key), after.get(key))
        else:
            yield from _differences(before[key], after[key], below, ordered=ordered or key in ("fields", "columns"))
    orders = [key for key in before if key in after], [key for key in after if key in before]
    if ordered and orders[0] != orders[1]:
        yield Difference(f"{path} (order)", *orders)
