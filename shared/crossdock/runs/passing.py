"""Takes a batch through one of the two pure stages, record by record."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from crossdock import exactjson, limits, meters
from crossdock.broker.messages import Batch, Failure, Leftover
from crossdock.errors import CrossdockError, PermanentError
from crossdock.logs import log
from crossdock.mapping.admission import not_json
from crossdock.runs import references
from crossdock.runs.references import Ids
from crossdock.runs.settling import settle
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.stages import STAGES
from crossdock.store import pages
from crossdock.store.ledger import Outcome, Result

Change = Callable[[dict[str, Any]], dict[str, Any] | None]


async def pass_on(
    site: Site, step: Step, batch: Batch, change: Change, to: Literal["transform", "execute"]
) -> Leftover:
    """A record that `change` turns into None is filtered."""
    with (await _references(site, step, batch, change)).lent():
        positions, records, filtered, leftover = _changed(batch, change)
    await site.broker.send(replace(batch, stage=to, positions=positions, records=records))
    async with site.store.connection() as db:
        await pages.postpone(db, batch.page, site.overdue, STAGES.index(batch.stage) if positions else 0)
        if filtered:
            async with db.transaction():
                if page := await pages.lock(db, step.id, batch.page):
                    await settle(db, step, page, filtered)
            await site.broker.nudge(step.run_id, step.job_name)
    meters.passed[batch.stage] += len(positions) + len(filtered)
    log.info(
        "batch done",
        page=batch.page,
        passed=len(positions),
        filtered=len(filtered),
        failed=len(leftover.failures),
    )
    return leftover


async def _references(site: Site, step: Step, batch: Batch, change: Change) -> Ids:
    if not step.plan.references:
        return Ids()
    async with site.store.connection() as db:
        ids = await references.look_up(db, step, lambda record: change(exactjson.decode(record)), batch.records)
        await references.deliver_missed(site, db, step, ids)
    return ids


def _changed(batch: Batch, change: Change) -> tuple[list[int], list[msgspec.Raw], list[Result], Leftover]:
    positions, records, filtered, leftover = [], [], [], Leftover()
    for position, record in zip(batch.positions, batch.records, strict=True):
        try:
            if (changed := change(exactjson.decode(record))) is None:
                filtered.append(Result(position, Outcome.FILTERED))
            else:
                records.append(msgspec.Raw(limits.check_record(exactjson.encode(changed))))
                positions.append(position)
        except msgspec.MsgspecError as error:
            leftover.failures.append(Failure.of(PermanentError(not_json(error)), position))
        except Exception as error:
            if not isinstance(error, CrossdockError) and not leftover.failures:
                log.exception("unexpected error")
            leftover.failures.append(Failure.of(error, position))
    return positions, records, filtered, leftover
