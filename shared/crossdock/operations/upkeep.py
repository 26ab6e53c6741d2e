"""Living with stored configuration: exporting, renaming and deleting it."""

import re
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

from crossdock.config.credentials import replace_credentials
from crossdock.config.loading import escaped
from crossdock.config.models import KINDS, NAME_RULE, Document, Kind, is_name
from crossdock.errors import ConflictError, UsageError
from crossdock.mapping.plan import FaultyMapping, compile_plan
from crossdock.operations import differences, versioning
from crossdock.operations.differences import Difference
from crossdock.runs.site import Site
from crossdock.store import configuration, letterbox, locks, runs, versions
from crossdock.store.configuration import Stored
from crossdock.store.database import Db
from crossdock.store.letterbox import Search


async def export(site: Site, *, with_variables: bool = True) -> Document:
    """A file that `apply` takes. Each stored credential is a ${VARIABLE} in it, or else ***."""
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        stored = {kind: await configuration.each(db, kind) for kind in KINDS}
    if not with_variables:
        return {f"{kind}s": {it.name: escaped(it.document) for it in each} for kind, each in stored.items()}
    variables: set[str] = set()
    return {f"{kind}s": {it.name: _exported(kind, it, variables) for it in each} for kind, each in stored.items()}


def _exported(kind: Kind, stored: Stored, taken: set[str]) -> Document:
    def variable(path: str, _: Any) -> str:
        name = re.sub(r"^(?=\d)|[^A-Za-z0-9]+|(?<=[a-z])(?=[A-Z])", "_", f"{stored.name}_{path}").upper()
        while name in taken:
            name += "_"
        taken.add(name)
        return f"${{{name}}}"

    document: Document = escaped(stored.document)
    return replace_credentials(document, variable, kind)


async def rename(site: Site, kind: Kind, old: str, new: str) -> list[str]:
    """Gives the jobs that now use the new name. All else refers to it by number."""
    if not is_name(new):
        raise UsageError(f"A name {NAME_RULE}")
    async with site.store.transaction() as db:
        await locks.until_commit(db, locks.Lock.CONFIGURATION)
        stored = await configuration.find(db, kind, old)
        if any(each.name == new for each in await configuration.each(db, kind)):
            raise ConflictError(f'There is a {kind} "{new}" already. Choose another name, or delete that one first.')
        await configuration.rename(db, kind, stored.id, new)
        await versions.rename(db, kind, old, new)
        await versioning.record(db, kind, new, "rename", stored.document, [Difference(versioning.NAME, old, new)])
        users = await _jobs_using(db, kind, old)
        for job in users:
            await _follow(db, "job", job, job.document | _renamed(job.document, kind, old, new))
        if kind == "mapping":
            await runs.rename_mapping(db, old, new)
            for mapping in await configuration.each(db, "mapping"):
                await _rename_references(db, mapping, old, new)
    return [job.name for job in users]


async def _rename_references(db: Db, mapping: Stored, old: str, new: str) -> None:
    blocks: Any = deepcopy(mapping.document)
    try:
        found = compile_plan(blocks["entityType"], blocks.get("normalization"), blocks.get("transformation")).references
    except FaultyMapping as fault:  # It is whole only with its connectors' defaults.
        found = fault.references
    places = [path for path, name in found.items() if name == old]
    for *parents, key in places:
        reduce(getitem, parents, blocks)[key] = new
    if places:
        await _follow(db, "mapping", mapping, blocks)


async def _follow(db: Db, kind: Kind, stored: Stored, document: Document) -> None:
    await configuration.save(db, kind, stored.name, document, stored.credentials)
    await versioning.record(db, kind, stored.name, "change", document, differences.between(stored.document, document))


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
        if run := await runs.unfinished_using(db, kind, stored.id):
            raise ConflictError(f"{subject} is used by a run. Wait for it, or use `crossdock runs cancel {run}`.")
        if kind == "job" and await letterbox.count(db, Search(stored.id)):
            raise ConflictError(f"{subject} has dead letters. Replay them, or use `crossdock dlq discard {name}`.")
        if kind == "mapping" and await letterbox.pending_of_mapping(db, stored.id):
            raise ConflictError(f"{subject} has dead letters. Replay or discard them: see `crossdock dlq list`.")
        await configuration.delete(db, kind, stored.id)
        await versioning.record(db, kind, name, "delete", None, [])
