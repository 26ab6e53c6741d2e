"""Gives a step's staged file its name, once all its records are in it.

The name is stored before the file is moved, so a crash in between neither hides the file nor shows it twice.
"""

from crossdock.broker.messages import Reveal
from crossdock.connectors.filing import AppendTarget
from crossdock.errors import AwayError, CrossdockError, ThrottledError
from crossdock.logs import log
from crossdock.runs import systems
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.runs.systems import FileWriting
from crossdock.store import amendments, staged, steps
from crossdock.store.database import Db
from crossdock.store.staged import Staged
from crossdock_services.execute import pickups
from crossdock_services.execute.appends import take_file

WAITING = "The records wait in a hidden file, which the job's next run or replay delivers."
LOST = (
    "The hidden file {file} was removed before it was complete, so its {records:,} records were not delivered. "
    "Make the receiver leave hidden files alone, and run the job again with --mode reconcile."
)


async def reveal(site: Site, message: Reveal) -> None:
    step = await site.step_of(message)
    async with site.store.connection() as db:
        if (state := await steps.state(db, step.id)).open or not state.read_ended:
            return  # The store has been restored to a time before this message.
        try:
            if isinstance(writing := await systems.writing(site, db, step), FileWriting):
                await _reveal_all(site, db, step, writing)
        except (AwayError, ThrottledError):
            raise
        except CrossdockError as error:
            raise type(error)(f"{error} {WAITING}") from None
        await steps.end_revealing(db, step.id)
    await site.broker.nudge(step.run_id, step.job_name)


async def _reveal_all(site: Site, db: Db, step: Step, writing: FileWriting) -> None:
    await writing.target.check()  # In a folder that is not mounted, a file would seem to be lost, or taken.
    for file in await staged.due(db, step.lane_id, step.id):
        await take_file(site, db, writing.target, file)
        if found := await staged.get(db, file):
            await _dispose(db, step, writing, found)


async def _dispose(db: Db, step: Step, writing: FileWriting, file: Staged) -> None:
    """A file of changes is shown even if its run broke off, since the ledger has them. Half an export is not."""
    state, is_own = await steps.state(db, step.id), file.step_id == step.id
    is_half = is_own and (state.abandoned or state.error) and not writing.policy.skips_unchanged and step.is_scan
    is_unwanted = file.seal is None and (not file.records or (is_half and not step.mapping.writeback))
    name = None if is_unwanted or file.is_torn else await _show(db, writing.target, file)
    if not name:
        await writing.target.discard(file.file)
    async with db.transaction():
        await staged.remove(db, file.file)
        if name:
            log.info("file revealed", file=name, records=file.records)
            await steps.add_file(db, step.id, name)
            await pickups.expect(db, step, writing, name, is_new=True)
        elif file.records:
            await amendments.take_back(db, step.lane_id, file.step_id)
            await steps.take_back(db, file.step_id)
        if not name and not is_unwanted:
            await steps.break_off(db, step.id, LOST.format(file=file.file, records=file.records), abandon=False)


async def _show(db: Db, target: AppendTarget, file: Staged) -> str | None:
    """None for a file that is not there."""
    seal = file.seal
    while seal is None or not (name := await target.reveal(file.file, seal, file.records)):
        if (seal := await target.seal(file.file)) is None:
            return None
        await staged.save_seal(db, file.file, seal)
    return name
