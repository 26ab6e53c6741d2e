"""Living with stored configuration: renaming and deleting it."""

from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from msgspec.structs import replace

from crossdock.config import variables
from crossdock.config.bindings import ROLES, Binding
from crossdock.config.models import NAME_RULE, Document, Kind, is_name
from crossdock.errors import ConfigurationError, ConflictError, UsageError
from crossdock.operations import catalog, dependencies, differences, questions, versioning, vetting
from crossdock.operations.differences import Difference
from crossdock.operations.forgetting import forget_lane
from crossdock.operations.questions import Choice, Question
from crossdock.runs.bindings import records
from crossdock.runs.site import Site
from crossdock.store import configuration, lanes, letterbox, locks, runs, versions
from crossdock.store.configuration import Stored
from crossdock.store.database import Db
from crossdock.store.lanes import Lane, LaneName
from crossdock.store.letterbox import Search

PARTS = {"profile": ("source", "target"), "mapping": ("mapping",), "job": ()}


async def rename(
    site: Site, kind: Kind, old: str, new: str, choice: Choice = None, *, is_remote: bool = False
) -> list[str]:
    """Gives the jobs that now use the new name. All else refers to it by number."""
    if not is_name(new):
        raise UsageError(f"A name {NAME_RULE}")
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        stored = await configuration.find(db, kind, old)
        if any(each.name == new for each in await configuration.each(db, kind)):
            raise ConflictError(f'There is a {kind} "{new}" already. Choose another name, or delete that one first.')
        await _take_over_ledgers(site, db, kind, old, new, choice, is_remote=is_remote)
        await configuration.rename(db, kind, stored.id, new)
        await versions.rename(db, kind, old, new)
        await versioning.record(db, kind, new, "rename", stored.document, [Difference(versioning.NAME, old, new)])
        await configuration.save_placeholders(db, kind, new, stored.placeholders)
        users = await _jobs_using(db, kind, old)
        for job in users:
            await _follow(db, "job", job, job.document | _renamed(job.document, kind, old, new))
        if kind == "mapping":
            await runs.rename_mapping(db, old, new)
            for mapping in await configuration.each(db, "mapping"):
                await _rename_references(db, mapping, old, new)
    return [job.name for job in users]


async def _take_over_ledgers(
    site: Site, db: Db, kind: Kind, old: str, new: str, choice: Choice, *, is_remote: bool
) -> None:
    """A deleted profile or mapping has left its ledgers under the new name."""
    stored, heirs = await catalog.current(site, db), {}
    for lane in (await lanes.each(db)).values():
        parts = [part for part in PARTS[kind] if getattr(lane.name, part) == new]
        if parts and (count := await lanes.count_delivered(db, lane.id)):
            heirs[lane.name._replace(**dict.fromkeys(parts, old))] = lane, count
    if not heirs:
        return
    count = sum(count for _, count in heirs.values())
    if not choice:
        situation = f'a deleted {kind} had the name "{new}", and the ledger holds {records(count)} from it.'
        keep, forget = questions.FLAGS[is_remote]
        fix = f"If this one takes its place, add {keep}. If not, add {forget}, or choose another name."
        raise ConfigurationError([Question((f"{kind}s", old), f"{situation} {fix}", "", situation)])
    for name, (lane, count) in heirs.items():
        if choice == "keep":
            binding = _inherited(lane, name, stored.binding(name))
            await questions.carry_over(db, lane, name, binding, stored.uses().get(name, []), may_move=True)
        else:
            await forget_lane(db, lane.id)
        await questions.note(db, choice, lane.name, count)


def _inherited(lane: Lane, heir: LaneName, today: Binding) -> Binding:
    """Only what the renamed one says is accepted. Any other difference remains a question."""
    if lane.name.mapping != heir.mapping:
        return replace(today, source=lane.binding.source, target=lane.binding.target)
    roles = (role for role in ROLES if getattr(lane.name, role) != getattr(heir, role))
    return replace(lane.binding, **{role: getattr(today, role) for role in roles})


async def _rename_references(db: Db, mapping: Stored, old: str, new: str) -> None:
    blocks: Any = deepcopy(mapping.document)
    places = [path for path, name in dependencies.refs_in(blocks).items() if name == old]
    for *parents, key in places:
        reduce(getitem, parents, blocks)[key] = new
    if places:
        await _follow(db, "mapping", mapping, blocks)


async def _follow(db: Db, kind: Kind, stored: Stored, document: Document) -> None:
    await configuration.save(db, kind, stored.name, document, stored.credentials)
    await versioning.record(db, kind, stored.name, "change", document, differences.between(stored.document, document))
    placeholders = variables.carried_over(stored.placeholders, stored.document, document)
    await configuration.save_placeholders(db, kind, stored.name, placeholders)


def _renamed(job: Document, kind: Kind, old: str, new: str) -> Document:
    """The keys of a job that change."""
    if kind == "mapping" and old in job["mappings"]:
        return {"mappings": [new if name == old else name for name in job["mappings"]]}
    return {role: new for role in ("source", "target") if kind == "profile" and job[role] == old}


async def _jobs_using(db: Db, kind: Kind, name: str) -> list[Stored]:
    return [job for job in await configuration.each(db, "job") if _renamed(job.document, kind, name, name)]


async def delete(site: Site, kind: Kind, name: str) -> None:
    """The ledger stays, so that applying the same name again sends nothing twice."""
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        stored, subject = await configuration.find(db, kind, name), f'The {kind} "{name}"'
        if users := [job.name for job in await _jobs_using(db, kind, name)]:
            raise ConflictError(f"{subject} is used by {', '.join(users)}. Change or delete those jobs first.")
        before = (await catalog.current(site, db)).documents
        after = {key: document for key, document in before.items() if key != (kind, name)}
        if refs := await vetting.aside(lambda: dependencies.broken(before, after)):
            raise ConflictError(f"{refs[0]}, which only this job delivers. Remove that ref, or that job, first.")
        if run := await runs.unfinished_using(db, kind, stored.id):
            raise ConflictError(f"{subject} is used by a run. Wait for it, or use `crossdock runs cancel {run}`.")
        if kind == "job" and await letterbox.count(db, Search(stored.id)):
            raise ConflictError(f"{subject} has dead letters. Replay them, or use `crossdock dlq discard {name}`.")
        if kind == "mapping" and await letterbox.pending_of_mapping(db, stored.id):
            raise ConflictError(f"{subject} has dead letters. Replay or discard them: see `crossdock dlq list`.")
        await configuration.delete(db, kind, stored.id)
        await versioning.record(db, kind, name, "delete", None, [])
