"""What a changed mapping means for the records that it has already met."""

from collections.abc import Mapping
from dataclasses import dataclass

from crossdock import exactjson
from crossdock.config.models import Document, Entry, Kind
from crossdock.errors import Problem
from crossdock.operations.catalog import Catalog
from crossdock.operations.cursors import note_correction
from crossdock.operations.questions import Choice, Review
from crossdock.runs.bindings import records
from crossdock.store import configuration, lanes
from crossdock.store.database import Db
from crossdock.store.lanes import Lane, LaneName

RULES = ("entityType", "normalization", "transformation")
RECONCILE = (
    "the rules have changed. What was delivered ({records}) keeps its old values until it changes at the source, "
    "or until `crossdock run {job} --mode reconcile`."
)


@dataclass(frozen=True)
class Revision:
    """A mapping that has changed in one lane, and goes on with the ledger that it had."""

    entry: Entry
    name: LaneName
    earlier: Lane
    old: Document
    new: Document

    def notice(self, text: str) -> Problem:
        return Problem(("mappings", self.name.mapping), text, self.entry.file)


async def revisions(
    db: Db, before: Catalog, review: Review, choice: Choice, given: Mapping[tuple[Kind, str], Entry]
) -> list[Revision]:
    earlier, found = await lanes.each(db), []
    if choice == "keep":
        earlier |= {each.new: each.old for each, _ in review.successions}
    forgotten = {each.lane.name for each in review.rebindings if each.counts and choice == "forget"}
    for name in review.after.uses():
        if (entry := given.get(("mapping", name.mapping))) and name in earlier and name not in forgotten:
            old, new = before.mapping(earlier[name].name), review.after.mapping(name)
            if old and new and exactjson.encode(old) != exactjson.encode(new):
                found.append(Revision(entry, name, earlier[name], old, new))
    return found


async def of_corrections(
    db: Db, before: Catalog, after: Catalog, revision: Revision, *, dry_run: bool
) -> list[Problem]:
    """For each job whose next run reads again. Call it before the change is stored."""
    was, found = revision.earlier.name, []
    if before.connector(was.source) is after.connector(revision.name.source):
        for name in before.uses().get(was, ()):
            job = await configuration.find(db, "job", name)
            if text := await note_correction(db, job, was.mapping, revision.old, revision.new, dry_run=dry_run):
                found.append(revision.notice(text))
    return found


async def of_new_rules(db: Db, after: Catalog, revision: Revision) -> Problem | None:
    """For delivered records that will wait for a reconcile. A mapping that always reads everything needs none."""
    connector = after.connector(revision.name.source)
    is_inbox = connector and connector.source and connector.source.extraction.is_inbox
    if _rules(revision.old) == _rules(revision.new) or not (is_inbox or revision.new["extraction"].get("cursor")):
        return None
    count = await lanes.count_delivered(db, revision.earlier.id)
    return (
        revision.notice(RECONCILE.format(records=records(count), job=after.uses()[revision.name][0])) if count else None
    )


async def note_new_rules(db: Db, name: LaneName) -> None:
    await lanes.note_new_rules(db, await configuration.lane(db, name._asdict(), name.mapping))


def _rules(mapping: Document) -> bytes:
    return exactjson.encode([mapping.get(block) for block in RULES])
