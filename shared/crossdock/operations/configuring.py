"""Stores configuration: all of it, or none."""

from dataclasses import replace
from typing import Literal

from crossdock.config import variables
from crossdock.config.credentials import split_credentials, with_credentials
from crossdock.config.loading import Loaded
from crossdock.config.models import Entry, Kind
from crossdock.errors import ConfigurationError, Problem
from crossdock.keys import key_fields
from crossdock.operations import addresses, differences, versioning, vetting
from crossdock.operations.addresses import Choice
from crossdock.operations.differences import Difference
from crossdock.operations.vetting import Draft
from crossdock.runs.reports import Report
from crossdock.runs.site import Site
from crossdock.store import configuration, ledger, locks, versions
from crossdock.store.configuration import Stored
from crossdock.store.database import Db


class Change(Report, frozen=True):
    kind: Kind
    name: str
    change: Literal["created", "updated", "unchanged"]
    differences: list[Difference]
    version: int
    """The one that it has after this."""
    warnings: list[str]


async def apply(
    site: Site, loaded: Loaded, choice: Choice = None, *, dry_run: bool
) -> tuple[list[Change], list[Problem]]:
    """Gives what changes, and warnings."""
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        return await apply_within(site, db, loaded, choice, dry_run=dry_run)


async def apply_within(
    site: Site, db: Db, loaded: Loaded, choice: Choice, *, dry_run: bool, is_revert: bool = False
) -> tuple[list[Change], list[Problem]]:
    """The caller holds the configuration's lock, in a transaction that an error rolls back."""
    drafts, findings = await vetting.vet(site, loaded, await vetting.shelf(db))
    if findings.problems:
        raise ConfigurationError(findings.problems)
    changes = []
    for draft in drafts:
        if draft.stored:
            findings.warnings += await _consequences(db, draft.entry, draft.stored)
        if draft.entry.kind == "profile":
            terms = {"is_remote": loaded.is_remote, "dry_run": dry_run}
            findings.problems += await addresses.guard(db, draft.entry, choice, **terms)
            findings.warnings += await addresses.leave_tokens(db, draft, **terms)
        changes.append(change := await _change(db, draft, findings.warnings))
        if change.change != "unchanged" and not dry_run:
            await _store(site, db, draft.entry, change, is_revert)
        if not dry_run:
            await _store_placeholders(db, draft, is_edit=loaded.is_remote or is_revert)
    if findings.problems:
        raise ConfigurationError(findings.problems)
    return changes, findings.warnings


async def _change(db: Db, draft: Draft, warnings: list[Problem]) -> Change:
    kind, name, last = draft.entry.kind, draft.entry.name, await versions.last(db, draft.entry.kind, draft.entry.name)
    own = [str(replace(it, path=it.path[2:], file="")) for it in warnings if it.path[:2] == (f"{kind}s", name)]
    if not draft.stored:
        return Change(kind, name, "created", [], last + 1, own)
    found = differences.from_stored(kind, draft.stored.document, draft.credentials, draft.entry.document)
    return Change(kind, name, "updated" if found else "unchanged", found, last + bool(found), own)


async def _store(site: Site, db: Db, entry: Entry, change: Change, is_revert: bool) -> None:
    document, credentials = split_credentials(entry.document, entry.kind)
    await configuration.save(db, entry.kind, entry.name, document, site.vault.seal(credentials))
    if entry.kind == "profile":
        await configuration.save_address(db, entry.name, addresses.of(entry.document))
    action: versioning.Action = "revert" if is_revert else "create" if change.change == "created" else "change"
    await versioning.record(db, entry.kind, entry.name, action, document, change.differences)


async def _store_placeholders(db: Db, draft: Draft, *, is_edit: bool) -> None:
    """A file says where its variables stand. An edit of what is stored leaves them where they were."""
    entry, stored = draft.entry, draft.stored
    found = variables.without_credentials(
        entry.placeholders, entry.document, split_credentials(entry.document, entry.kind)[0]
    )
    if stored and is_edit:
        before = with_credentials(stored.document, draft.credentials)
        given = [(each["path"], each["is_key"]) for each in found]
        carried = variables.carried_over(stored.placeholders, before, entry.document)
        found += (each for each in carried if (each["path"], each["is_key"]) not in given)
    await configuration.save_placeholders(db, entry.kind, entry.name, found)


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
