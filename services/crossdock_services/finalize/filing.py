"""Moves dead letters from their queue into the store."""

from collections import Counter
from contextlib import suppress

import msgspec

from crossdock import exactjson, limits
from crossdock.broker.messages import FailedMessage, FailedRecords, FailedStep
from crossdock.errors import ThrottledError, UsageError
from crossdock.runs.advancing import advance
from crossdock.runs.reports import RunReport
from crossdock.runs.settling import settle_failures
from crossdock.runs.site import Site
from crossdock.runs.step import Progress
from crossdock.store import claims, configuration, letters, pages, steps
from crossdock.store.letters import Letter, Origin


class Named(msgspec.Struct, rename="camel"):
    """What can be made out of a faulty trigger."""

    job: str | None = None
    correlation_id: str | None = None
    mode: str = "incremental"


async def file_records(site: Site, failed: FailedRecords) -> None:
    step = await site.step_of(failed)
    async with site.store.connection() as db:
        async with db.transaction():
            if page := await pages.lock(db, step.id, failed.page):
                if await claims.claimed_positions(db, page.id) & {each.position for each in failed.failures}:
                    raise ThrottledError("A delivery of these records may yet turn out to be whole.")
                await settle_failures(db, step, page, failed)
        await advance(site, db, step.run_id)


async def file_step(site: Site, failed: FailedStep) -> None:
    """What was read before a source failed is still delivered. What a target did not take is left out."""
    step, error = await site.step_of(failed), limits.trim_reason(failed.failure.error)
    origin = Origin("read", step.job_id, step.lane_id, step.entity_type, step.run_id, failed.stage, failed.retries)
    abandon = failed.stage != "ingest"
    async with site.store.connection() as db:
        async with db.transaction():
            state = await steps.state(db, step.id, lock=True)
            is_news = not state.revealed if failed.revealing else abandon and state.open and not state.abandoned
            if is_news or not state.read_ended:
                undone = step.scopes if abandon else step.scopes[Progress.of(state).scope :]
                parked = [
                    Letter(failed.failure.category, error, fingerprint=scope.fingerprint(step.job_id), raw=_json(scope))
                    for scope in undone
                    if scope.mode != "replay"  # Those records have their letters already.
                ]
                await steps.add_counts(db, step.id, Counter(), letters=await letters.file(db, origin, parked))
                await steps.break_off(db, step.id, error, abandon=abandon)
            if failed.revealing:
                await steps.end_revealing(db, step.id)
        await advance(site, db, step.run_id)


async def file_message(site: Site, failed: FailedMessage) -> None:
    named, job, error = Named(), None, limits.trim_reason(failed.failure.error)
    with suppress(ValueError, RecursionError):
        named = msgspec.json.decode(failed.body, type=Named)
    async with site.store.connection() as db:
        with suppress(UsageError):
            job = (await configuration.find(db, "job", named.job or "")).id
        origin = Origin("message", job, None, None, None, failed.stage, failed.retries)
        letter = Letter(failed.failure.category, error, fingerprint=failed.id, raw=_json(failed.body))
        await letters.file_once(db, origin, letter)
    if failed.reply:
        refusal = RunReport(named.correlation_id, named.job, named.mode, "failed", error=error)
        await site.broker.reply(failed.reply, exactjson.encode(refusal))


def _json(value: object) -> str:
    return exactjson.encode(value).decode()
