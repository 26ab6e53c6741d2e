import asyncio
from datetime import timedelta

from crossdock.operations import scheduling
from crossdock.runs import advancing
from support.scripted import Answer
from support.systems import eventually, goods, skus
from support.things import at_first, lose_the_answer, things, titles
from support.timing import MONTH, YEARLY, at_site, ended, make_due, runs, state, tick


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


def test_a_schedule_keeps_one_run_waiting_at_most_beside_those_of_people(spare, erp, drop):
    job = spare.job(erp.profile, drop, goods(), schedule=YEARLY)
    spare.begin(job, "--limit", 1)
    for _ in range(3):
        tick(spare, job)
    assert [run["startedBy"] == "schedule" for run in runs(spare, job)] == [False, True]


def test_a_changed_schedule_counts_from_now_and_other_changes_keep_a_missed_tick(spare, erp, drop):
    job = spare.job(erp.profile, drop, goods(), schedule=YEARLY)
    make_due(spare, job, timedelta(hours=1))
    spare.job(erp.profile, drop, goods(), name=job, schedule=YEARLY, batchSize=5)
    assert state(spare, job).overdue
    spare.job(erp.profile, drop, goods(), name=job, schedule=f"45 3 1 {MONTH} *")
    at_site(spare, scheduling.start_due)
    assert (runs(spare, job), state(spare, job).next_run_at[-10:]) == ([], "T03:45:00Z")
    spare.job(erp.profile, drop, goods(), name=job)
    assert (state(spare, job).next_run_at, state(spare, job).overdue) == (None, False)


def test_a_paused_job_stays_paused_through_an_apply_and_resumes_at_its_next_tick(spare, erp, drop):
    job = spare.job(erp.profile, drop, goods(), schedule="0 0 1 1 *")
    make_due(spare, job, timedelta(days=3))
    assert spare.json("pause", job) == {"job": job, "paused": True, "nextRunAt": None, "started": []}
    spare.job(erp.profile, drop, goods(), name=job, schedule=YEARLY)
    paused = state(spare, job)
    assert (paused.paused, paused.next_run_at, paused.overdue) == (True, None, False)
    assert f"-{MONTH:02}-01 02:30:00 UTC" in spare.call("resume", job).out
    spare.call("resume", job)
    at_site(spare, scheduling.start_due)
    assert runs(spare, job) == []
    sql = "select action from crossdock.audit where subject = $1 and action in ('pause', 'resume') order by id"
    assert spare.store.rows(sql, job) == [("pause",), ("resume",)]
    assert "There is no job" in spare.call("pause", "nothing", status=2).err


def test_a_job_is_overdue_when_its_run_does_not_start_or_does_not_move_but_not_for_being_long(spare, erp, drop):
    job = spare.job(erp.profile, drop, goods(), schedule=YEARLY)
    tick(spare, job)
    [run] = (each["correlationId"] for each in runs(spare, job))
    assert not state(spare, job).overdue
    spare.store.execute("update crossdock.runs set created_at = now() - interval '6 min' where id = $1", run)
    assert state(spare, job).overdue
    at_site(spare, lambda site: advance(site, run))
    assert not state(spare, job).overdue
    spare.store.execute("update crossdock.runs set started_at = now() - interval '3 hours' where id = $1", run)
    assert state(spare, job).overdue
    spare.store.execute("update crossdock.steps set moved_at = now() where run_id = $1", run)
    assert not state(spare, job).overdue


async def advance(site, run):
    async with site.store.connection() as db:
        await advancing.advance(site, db, run)


def healing(deployment, source, target, mapping):
    retry = {"max": 0, "delays": [0.05], "autoReplay": True}
    return deployment.job(source, target, mapping, schedule=YEARLY, retry=retry)


def test_auto_replay_heals_an_outage_and_leaves_refused_and_doubtful_records_alone(cd, erp, api):
    erp.stock(4)
    faults = {"1": lambda *_: Answer(503), "2": lambda *_: Answer(422), "3": lose_the_answer}
    api.script = lambda call, usual: faults.get(call.json["sku"], lambda *_: usual(call))(call, usual)
    job = healing(cd, erp.profile, api.profile(), things())
    cd.run(job, status=3)
    faults.clear()
    for _ in range(2):
        tick(cd, job)
        history = ended(cd, job)
    assert [(run["mode"], run["counts"]["read"]) for run in history[1:]] == [("replay", 1), *[("incremental", 0)] * 2]
    assert [sku for sku, _ in titles(api)] == [1, 3, 4]
    assert sorted((it["key"], it["category"]) for it in cd.letters(job)) == [("2", "permanent"), ("3", "unknown")]


def test_auto_replay_leaves_a_failed_scan_to_the_scheduled_run_and_does_a_keyed_read_again(cd, api, drop, tmp_path):
    api.things["7"] = {"id": 7, "name": "Bolt", "price": 1}
    at_first(api, "GET", lambda *_: Answer(503), times=2)
    job = healing(cd, api.profile(), drop, goods(table=None, cursor=None, list="GET /things", get="GET /things/{key}"))
    cd.run(job, status=1)
    cd.run(job, "--key", 7, status=1)
    tick(cd, job)
    assert [run["status"] for run in ended(cd, job)[2:]] == ["success", "success"]
    assert (sorted(call.path for call in api.calls[2:]), cd.letters(job)) == (["/things", "/things/7"], [])


def test_replays_do_not_pile_up_behind_one_that_has_not_finished(spare, erp, drop):
    job = healing(spare, erp.profile, drop, goods())
    first = spare.begin(job)
    at_site(spare, lambda site: advance(site, first))
    spare.store.execute(
        """insert into crossdock.dead_letters (cause, kind, job_id, lane_id, key, stage, category, error, retries)
           select 'down', 'record', job_id, lane_id, '1', 'execute', 'transient', 'down', 0
           from crossdock.runs join crossdock.steps on run_id = runs.id where runs.id = $1""",
        first,
    )
    tick(spare, job)
    spare.call("runs", "cancel", runs(spare, job)[-1]["correlationId"])
    tick(spare, job)
    assert [run["mode"] for run in runs(spare, job)] == ["incremental", "replay", "incremental", "incremental"]
