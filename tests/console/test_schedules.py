"""The schedules here fire once a year, so that a tick comes only when a test moves it."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from crossdock.operations import overview, scheduling
from crossdock.runs import advancing
from crossdock.runs.site import open_site
from crossdock.settings import Settings
from support.systems import eventually, goods, skus

MONTH = (datetime.now(UTC).month + 5) % 12 + 1
YEARLY = f"30 2 1 {MONTH} *"


def at_site(deployment, work):
    async def connected():
        servers = deployment.servers
        async with open_site(Settings(home=deployment.home), servers.database_url, servers.amqp_url) as site:
            return await work(site)

    return asyncio.run(connected())


def state(deployment, job):
    return next(each for each in at_site(deployment, overview.job_states) if each.name == job)


def make_due(deployment, job, ago=timedelta()):
    sql = "update crossdock.jobs set next_run_at = now() - $2::interval where name = $1 and next_run_at is not null"
    deployment.store.execute(sql, job, ago)


def tick(deployment, job):
    make_due(deployment, job)
    at_site(deployment, scheduling.start_due)
    eventually(lambda: state(deployment, job).next_run_at > f"{datetime.now(UTC) + timedelta(days=1):%F}")


def runs(deployment, job):
    return deployment.json("runs", "list", job)[::-1]


def ended(deployment, job):
    return [deployment.finished(run["correlationId"]) for run in runs(deployment, job)]


@pytest.fixture
def idle(spare):
    """It has no workers and no `serve`."""
    return spare


def test_serve_makes_up_for_days_of_downtime_with_one_run(cd, console, erp, drop, tmp_path):
    erp.stock(2)
    job = cd.job(erp.profile, drop, goods(), schedule=YEARLY, timezone="Asia/Kolkata")
    planned = state(cd, job).next_run_at
    assert planned.endswith("T21:00:00Z")
    make_due(cd, job, timedelta(days=800))
    [run] = eventually(lambda: ended(cd, job))
    assert (run["startedBy"], run["status"], skus(tmp_path)) == ("schedule", "success", [1, 2])
    assert state(cd, job).next_run_at == planned


def test_a_tick_is_one_run_however_many_schedulers_race_for_it(cd, erp, drop):
    erp.stock(1)
    job = cd.job(erp.profile, drop, goods(), schedule=YEARLY)
    for count in (1, 2, 3):
        make_due(cd, job)
        at_site(cd, lambda site: asyncio.gather(*(scheduling.start_due(site) for _ in range(8))))
        assert len(eventually(lambda count=count: (found := ended(cd, job))[count - 1 :] and found)) == count


def test_a_schedule_keeps_one_run_waiting_at_most_beside_those_of_people(idle, erp, drop):
    job = idle.job(erp.profile, drop, goods(), schedule=YEARLY)
    idle.begin(job, "--limit", 1)
    for _ in range(3):
        tick(idle, job)
    assert [run["startedBy"] == "schedule" for run in runs(idle, job)] == [False, True]


def test_a_changed_schedule_counts_from_now_and_other_changes_keep_a_missed_tick(idle, erp, drop):
    job = idle.job(erp.profile, drop, goods(), schedule=YEARLY)
    make_due(idle, job, timedelta(hours=1))
    idle.job(erp.profile, drop, goods(), name=job, schedule=YEARLY, batchSize=5)
    assert state(idle, job).overdue
    idle.job(erp.profile, drop, goods(), name=job, schedule=f"45 3 1 {MONTH} *")
    at_site(idle, scheduling.start_due)
    assert (runs(idle, job), state(idle, job).next_run_at[-10:]) == ([], "T03:45:00Z")
    idle.job(erp.profile, drop, goods(), name=job)
    assert (state(idle, job).next_run_at, state(idle, job).overdue) == (None, False)


def test_a_paused_job_stays_paused_through_an_apply_and_resumes_at_its_next_tick(idle, erp, drop):
    job = idle.job(erp.profile, drop, goods(), schedule="0 0 1 1 *")
    make_due(idle, job, timedelta(days=3))
    assert idle.json("pause", job) == {"job": job, "paused": True, "nextRunAt": None, "started": []}
    idle.job(erp.profile, drop, goods(), name=job, schedule=YEARLY)
    paused = state(idle, job)
    assert (paused.paused, paused.next_run_at, paused.overdue) == (True, None, False)
    assert f"-{MONTH:02}-01 02:30:00 UTC" in idle.call("resume", job).out
    idle.call("resume", job)
    at_site(idle, scheduling.start_due)
    assert runs(idle, job) == []
    sql = "select action from crossdock.audit where subject = $1 and action in ('pause', 'resume') order by id"
    assert idle.store.rows(sql, job) == [("pause",), ("resume",)]
    assert "There is no job" in idle.call("pause", "nothing", status=2).err


def test_a_job_is_overdue_when_its_run_does_not_start_or_does_not_move_but_not_for_being_long(idle, erp, drop):
    job = idle.job(erp.profile, drop, goods(), schedule=YEARLY)
    tick(idle, job)
    [run] = (each["correlationId"] for each in runs(idle, job))
    assert not state(idle, job).overdue
    idle.store.execute("update crossdock.runs set created_at = now() - interval '6 min' where id = $1", run)
    assert state(idle, job).overdue
    at_site(idle, lambda site: advance(site, run))
    assert not state(idle, job).overdue
    idle.store.execute("update crossdock.runs set started_at = now() - interval '3 hours' where id = $1", run)
    assert state(idle, job).overdue
    idle.store.execute("update crossdock.steps set moved_at = now() where run_id = $1", run)
    assert not state(idle, job).overdue


async def advance(site, run):
    async with site.store.connection() as db:
        await advancing.advance(site, db, run)
