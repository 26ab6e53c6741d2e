import json
import signal
import threading

import pytest

from crossdock.stages import STAGES
from support.scripted import Answer
from support.systems import eventually, goods, skus, tally
from support.things import at_first, things, titles

ALL = [1, 2, 3, 4]
# The ledger then skips nothing, so a row that the cancelled run wrote after all would be there twice.
EXPORT = goods() | {"execution": {"skipUnchanged": False}}
HANDLE, PUBLISH = "crossdock.broker.handling:Handling.handle", "aiormq:Channel.basic_publish"


def cancel(deployment, job, run):
    """Gives the counts of a run that has ended by the time that the command does."""
    events = deployment.amqp.tap(("crossdock.events", f"run.cancelled.{job}"))
    report = deployment.json("runs", "cancel", run)
    assert (report["status"], deployment.cursor(job), deployment.letters(job)) == ("cancelled", None, [])
    assert json.loads(eventually(lambda: deployment.amqp.take(events))[0].body)["correlationId"] == run
    return tally(report)


@pytest.mark.parametrize(
    ("stage", "sabotage"),
    [*((stage, f"hold 0 {HANDLE}") for stage in STAGES), ("ingest", f"hold 2 {PUBLISH}")],
    ids=[*STAGES, "ingest with a page stored"],
)
def test_a_run_is_cancelled_while_any_stage_holds_its_work(without, erp, drop, tmp_path, stage, sabotage):
    deployment = without(stage)
    worker = deployment.start_rigged(stage, sabotage)
    erp.stock(4)
    run = deployment.begin(job := deployment.job(erp.profile, drop | {"delivery": "append"}, EXPORT, batchSize=2))
    worker.wait_for("holding")
    delivered = ALL if stage == "finalize" else []
    eventually(lambda: deployment.show(run)["counts"]["created"] == len(delivered))
    counts = cancel(deployment, job, run)
    assert counts == ({"read": 4, "created": 4} if delivered else {})
    worker.popen.send_signal(signal.SIGUSR1)
    assert deployment.run(job, "--mode", "full")["counts"]["read"] == 4
    assert (skus(tmp_path), tally(deployment.show(run))) == (sorted(delivered + ALL), counts)


def test_a_run_is_cancelled_with_no_workers_at_all_whether_it_has_begun_or_not(without, erp, drop, tmp_path):
    deployment = without("execute")
    erp.stock(4)
    job = deployment.job(erp.profile, drop, EXPORT)
    begun = deployment.begin(job)
    eventually(lambda: deployment.waiting("execute"))
    without(*STAGES)
    assert cancel(deployment, job, begun) == cancel(deployment, job, deployment.begin(job)) == {}
    without()
    assert (tally(deployment.run(job)), skus(tmp_path)) == ({"read": 4, "created": 4}, ALL)


def test_cancelling_a_run_that_waits_leaves_those_before_and_behind_it(without, erp, drop, tmp_path):
    deployment = without("execute")
    erp.stock(4)
    job = deployment.job(erp.profile, drop, EXPORT)
    first, second, third = (deployment.begin(job, "--mode", "full") for _ in range(3))
    assert cancel(deployment, job, second) == {}
    deployment.start("execute")
    assert [deployment.finished(run)["status"] for run in (first, third)] == ["success"] * 2
    assert skus(tmp_path) == sorted(ALL * 2)


def test_cancelling_a_run_starts_the_one_that_waited_for_it(without, erp, drop, tmp_path):
    deployment = without("execute")
    erp.stock(4)
    job = deployment.job(erp.profile, drop, EXPORT)
    first, second = deployment.begin(job), deployment.begin(job)
    eventually(lambda: deployment.waiting("execute"))
    assert (cancel(deployment, job, first), deployment.show(second)["status"]) == ({}, "running")
    deployment.start("execute")
    assert (tally(deployment.finished(second)), skus(tmp_path)) == ({"read": 4, "created": 4}, ALL)


def test_a_record_that_sits_out_a_delay_is_left_to_the_next_run(without, erp, api):
    deployment = without()
    erp.stock(4)
    at_first(api, "POST", lambda *_: Answer(503))
    job = deployment.job(erp.profile, api.profile(), things(), retry={"delays": [600]})
    before, run = deployment.amqp.depth("crossdock.retry.600"), deployment.begin(job)
    eventually(lambda: deployment.amqp.depth("crossdock.retry.600") > before)
    assert cancel(deployment, job, run) == {"read": 3, "created": 3}
    assert (deployment.run(job)["counts"]["created"], [key for key, _ in titles(api)]) == (1, ALL)


def test_a_read_that_sits_out_a_delay_is_cancelled(without, erp, drop, tmp_path):
    deployment = without()
    job = deployment.job(erp.profile, drop, EXPORT, retry={"delays": [600]})
    before, run = deployment.amqp.depth("crossdock.retry.600"), deployment.begin(job)
    eventually(lambda: deployment.amqp.depth("crossdock.retry.600") > before)
    assert cancel(deployment, job, run) == {}
    erp.stock(4)
    assert (deployment.run(job)["status"], skus(tmp_path)) == ("success", ALL)


def test_a_cancelled_replay_gives_its_letters_back(without, erp, drop, tmp_path):
    deployment = without()
    erp.stock(1)
    erp.execute("update goods set name = null")
    deployment.run(job := deployment.job(erp.profile, drop, EXPORT), status=1)
    erp.execute("update goods set name = 'Mended'")
    without("execute")
    replay = deployment.begin(job, "--mode", "replay")
    eventually(lambda: deployment.waiting("execute"))
    assert (deployment.json("runs", "cancel", replay)["status"], len(deployment.letters(job))) == ("cancelled", 1)
    without()
    assert (tally(deployment.replay(job)), skus(tmp_path)) == ({"read": 1, "created": 1}, [1])


def test_a_query_that_hangs_is_stopped_and_does_not_hold_up_the_next_run(without, erp, drop, tmp_path):
    deployment = without()
    erp.stock(4)
    job = deployment.job(erp.profile, drop, goods(table=None, query="select goods.* from goods, pg_sleep(200) as nap"))
    asleep = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
    run = deployment.begin(job)
    eventually(lambda: erp.value(asleep))
    assert cancel(deployment, job, run) == {}
    deployment.job(erp.profile, drop, goods(), name=job)
    assert (deployment.finished(deployment.begin(job), 30)["status"], skus(tmp_path)) == ("success", ALL)
    eventually(lambda: not erp.value(asleep), 30)


def test_a_request_that_hangs_does_not_hold_up_the_next_run(without, api, drop, tmp_path):
    deployment, over = without(), threading.Event()
    api.things = {str(key): {"id": key, "name": "Good", "price": 1} for key in ALL}
    at_first(api, "GET", lambda *_: over.wait(200) and None)
    mapping = goods() | {"extraction": {"list": "GET /things", "key": "id"}}
    run = deployment.begin(job := deployment.job(api.profile(timeout=200), drop, mapping))
    try:
        eventually(lambda: api.calls)
        assert cancel(deployment, job, run) == {}
        assert (deployment.finished(deployment.begin(job), 30)["status"], skus(tmp_path)) == ("success", ALL)
    finally:
        over.set()
