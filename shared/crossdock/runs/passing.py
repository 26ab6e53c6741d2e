"""Takes a batch through one of the two pure stages, record by record."""

import asyncio
import time
from collections.abc import Callable, Iterator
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

# A mapping may make each small record of a batch a large one.
HELD_BYTES = 8 * limits.MIB
# A plug-in may take long over each. Meanwhile the broker must get its heartbeats.
HELD_SECONDS = 2


async def pass_on(
    site: Site, step: Step, batch: Batch, change: Change, to: Literal["transform", "execute"]
) -> Leftover:
    """A record that `change` turns into None is filtered."""
    passed, filtered, leftover = 0, list[Result](), Leftover()
    with (await _references(site, step, batch, change)).lent():
        for positions, records in _changed(batch, change, filtered, leftover):
            await site.broker.send(replace(batch, stage=to, positions=positions, records=records))
            passed += len(positions)
            await asyncio.sleep(0)
    async with site.store.connection() as db:
        await pages.postpone(db, batch.page, site.overdue, STAGES.index(batch.stage) if passed else 0)
        if filtered:
            async with db.transaction():
                if page := await pages.lock(db, step.id, batch.page):
                    await settle(db, step, page, filtered)
            await site.broker.nudge(step.run_id, step.job_name)
    meters.passed[batch.stage] += passed + len(filtered)
    log.info(
        "batch done",
        page=batch.page,
        passed=passed,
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


def _changed(
    batch: Batch, change: Change, filtered: list[Result], leftover: Leftover
) -> Iterator[tuple[list[int], list[msgspec.Raw]]]:
    """The records that go on, in portions. The others are added to `filtered` and `leftover`."""
    positions, records, held, began = [], [], 0, time.monotonic()
    for position, record, value in zip(batch.positions, batch.records, _decoded(batch.records), strict=True):
        try:
            if (changed := change(value or exactjson.decode(record))) is None:
                filtered.append(Result(position, Outcome.FILTERED))
            else:
                records.append(msgspec.Raw(body := limits.encoded(changed, len(record))))
                positions.append(position)
                held += len(body)
        except msgspec.MsgspecError as error:
            leftover.failures.append(Failure.of(PermanentError(not_json(error)), position))
        except Exception as error:
            if not isinstance(error, CrossdockError) and not leftover.failures:
                log.exception("unexpected error")
            leftover.failures.append(Failure.of(error, position))
        if held > HELD_BYTES or time.monotonic() - began > HELD_SECONDS:
            yield positions, records
            positions, records, held, began = [], [], 0, time.monotonic()
    yield positions, records


def _decoded(records: list[msgspec.Raw]) -> Iterator[Any]:
    """None for each of a stretch in which one is at fault. Decoding them singly then tells which."""
    for start in range(0, len(records), limits.STRETCH):
        stretch = records[start : start + limits.STRETCH]
        try:
            yield from exactjson.decode_all(stretch)
        except (ValueError, ArithmeticError, RecursionError, msgspec.MsgspecError):
            yield from [None] * len(stretch)
