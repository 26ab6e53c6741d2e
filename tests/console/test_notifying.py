import asyncio
import json
import signal
import threading
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from crossdock.operations import notifying
from crossdock.runs import alerting
from crossdock.stages import STAGES
from crossdock.store import locks
from crossdock_services.execute import pickups
from support.deployment import crossdock
from support.scripted import Answer, Scripted
from support.systems import eventually, goods
from support.things import at_first, rename
from support.timing import YEARLY, at_site, ended, make_due, tick

OF_JOB = "job_id = (select id from crossdock.jobs where name = $1)"


class Inbox(Scripted):
    def address(self, path="hush"):
        return f"json://{urlsplit(self.url).netloc}/{path}"

    def notify(self, **keys):
        return {"urls": [self.address()], **keys}

    def titles(self, deployment, job):
        """Once all that there is to tell has been told."""
        at_site(deployment, look_and_send)
        eventually(lambda: not deployment.store.value(f"select count(*) from crossdock.notices where {OF_JOB}", job))
        return [call.json["title"].removeprefix("Crossdock: ").replace(job, "JOB") for call in self.calls]


async def look_and_send(site):
    async def after_any_other_look():
        async with site.store.connection() as db:
            assert await locks.acquire(db, locks.Lock.ALARMS, seconds=30)

    await after_any_other_look()
    await alerting.watch(site)
    await after_any_other_look()
    await asyncio.gather(*(notifying.send_due(site, "https://crossdock.test") for _ in range(3)))


@pytest.fixture
def inbox():
    with Inbox() as server:
        server.script = lambda call, usual: Answer()
        yield server


def told(deployment, source, target, inbox, mapping=None, **keys):
    keys = {"retry": {"max": 0}, "notify": inbox.notify(), **keys}
    return deployment.job(source, target, mapping or goods(), **keys)


def move(deployment, job, table, column, by):
    sql = f"update crossdock.{table} set {column} = {column} - interval '{by}' where {OF_JOB}"
    deployment.store.execute(sql, job)


def hide(erp):
    erp.execute("alter table goods rename to hidden")


def unhide(erp):
    erp.execute("alter table hidden rename to goods")


def test_serve_tells_of_a_failure_once_and_then_of_the_recovery(cd, console, erp, drop, inbox):
    job = told(cd, erp.profile, drop, inbox)
    first, _, _ = (cd.run(job, status=1) for _ in range(3))
    [message] = (call.json for call in eventually(lambda: inbox.calls))
    assert (message["type"], first["error"] in message["message"]) == ("failure", True)
    assert message["message"].endswith(f"/runs/{first['correlationId']}")
    erp.stock(1)
    cd.run(job)
    cd.run(job)
    assert inbox.titles(cd, job) == ["JOB failed", "JOB has recovered"]


def test_a_keyed_success_between_failing_scans_is_no_recovery(cd, erp, drop, inbox):
    job = told(cd, erp.profile, drop, inbox)
    cd.run(job, status=1)
    erp.stock(1)
    cd.run(job, "--key", 1)
    assert inbox.titles(cd, job) == ["JOB failed"]
    hide(erp)
    move(cd, job, "alarms", "told_at", "25 hours")
    cd.run(job, status=1)
    assert inbox.titles(cd, job) == ["JOB failed", "JOB failed"]


def test_discarding_what_failed_and_replaying_nothing_are_no_recovery(cd, erp, drop, inbox):
    job = told(cd, erp.profile, drop, inbox)
    cd.run(job, status=1)
    cd.call("dlq", "discard", job)
    cd.run(job, "--mode", "replay")
    assert inbox.titles(cd, job) == ["JOB failed"]
    erp.stock(1)
    rename(erp, 1, None)
    cd.run(job, status=1)
    assert inbox.titles(cd, job)[1:] == ["JOB failed"]
    cd.call("dlq", "discard", job)
    assert inbox.titles(cd, job)[-1] == "JOB has no dead letters left"


def test_an_edited_record_that_holds_a_nul_silences_nothing(cd, erp, drop, inbox):
    erp.stock(1)
    rename(erp, 1, None)
    job = told(cd, erp.profile, drop, inbox)
    [letter] = cd.run(job, status=1)["failures"]
    assert inbox.titles(cd, job) == ["JOB failed"]
    cd.replay(job, "--id", letter["id"], "--raw", cd.file({"id": 1, "name": "Nut", "price": 1, "note": "\0"}))
    assert inbox.titles(cd, job)[1:] == ["JOB has recovered"]


def test_a_job_that_flaps_has_recovered_only_after_a_calm_hour(cd, erp, drop, inbox):
    erp.stock(1)
    job = told(cd, erp.profile, drop, inbox)
    for _ in range(3):
        hide(erp)
        cd.run(job, status=1)
        unhide(erp)
        cd.run(job)
        titles = inbox.titles(cd, job)
    assert titles == ["JOB failed", "JOB has recovered", "JOB failed"]
    move(cd, job, "alarms", "calm_since", "1 hour")
    assert inbox.titles(cd, job)[3:] == ["JOB has recovered"]


def test_a_partial_run_is_over_when_its_letters_are_and_hides_no_outage_meanwhile(cd, erp, drop, inbox):
    erp.stock(4)
    erp.execute("alter table goods alter price type text; update goods set price = '@everyone' where id in (2, 3)")
    rename(erp, 1, None)
    job = told(cd, erp.profile, drop, inbox)
    cd.run(job, status=3)
    cd.run(job)
    cd.replay(job, status=1)
    assert inbox.titles(cd, job) == ["JOB partly failed"]
    text = inbox.calls[0].json["message"]
    assert "4 read, 1 created, 3 failed" in text
    assert ("… is not a decimal" in text, "everyone" in text) == (True, False)
    hide(erp)
    cd.run(job, status=1)
    unhide(erp)
    cd.run(job)
    assert inbox.titles(cd, job)[1:] == ["JOB failed", "JOB runs again"]
    cd.call("dlq", "discard", job)
    assert inbox.titles(cd, job)[3:] == ["JOB has recovered"]


def test_a_failed_keyed_run_is_told_and_its_text_is_escaped_for_a_service_that_reads_html(cd, erp, drop, inbox):
    erp.stock(1)
    erp.execute("alter table goods alter id type text; update goods set id = '<b>free</b>', name = null")
    job = told(cd, erp.profile, drop, inbox, notify={"urls": [inbox.address("hush?format=html")]})
    cd.run(job, "--key", "<b>free</b>", status=1)
    assert inbox.titles(cd, job) == ["JOB failed"]
    assert "&lt;b&gt;free" in inbox.calls[0].json["message"]


@pytest.mark.parametrize(
    ("on", "expected"), [(["failed"], []), (["success"], ["JOB succeeded", "JOB has recovered"])], ids=str
)
def test_only_the_chosen_statuses_are_told(cd, erp, drop, inbox, on, expected):
    erp.stock(2)
    job = told(cd, erp.profile, drop, inbox, notify=inbox.notify(on=on))
    cd.run(job)
    cd.run(job)
    erp.execute("update goods set name = case when id = 1 then 'Nut' end, changed = now()")
    cd.run(job, status=3)
    rename(erp, 2, "Bolt")
    cd.run(job)
    assert inbox.titles(cd, job) == expected


def test_a_failing_service_gets_its_messages_later_in_order_and_holds_up_no_other(cd, erp, drop, inbox):
    with Inbox() as flaky:
        at_first(flaky, "POST", lambda *_: Answer(500))
        job = told(cd, erp.profile, drop, inbox, notify={"urls": [flaky.address(), inbox.address()]})
        cd.run(job, status=1)
        erp.stock(1)
        cd.run(job)
        eventually(lambda: at_site(cd, look_and_send) or len(inbox.calls) == 2)
        retried = f"select true from crossdock.notices where {OF_JOB} and tries = 1 and due < now() + '1 min'"
        eventually(lambda: cd.store.value(retried, job) or len(flaky.calls) > 1)
        move(cd, job, "notices", "due", "10 s")
        assert flaky.titles(cd, job) == ["JOB failed", "JOB failed", "JOB has recovered"]
    assert len(inbox.calls) == 2


def test_finalize_tells_that_serve_is_away_and_gives_up_on_a_service_after_a_day(without, erp, drop, inbox):
    deployment = without(*STAGES)
    inbox.script = lambda call, usual: Answer(403)
    job = told(deployment, erp.profile, drop, inbox, schedule=YEARLY)
    make_due(deployment, job, timedelta(minutes=6))
    [finalize] = deployment.start("finalize", CROSSDOCK_OVERDUE_SECONDS="1")
    finalize.wait_for("notification not sent")
    assert "Check that `crossdock serve` is running" in inbox.calls[0].json["message"]
    move(deployment, job, "notices", "created_at", "25 hours")
    move(deployment, job, "notices", "due", "1 hour")
    finalize.wait_for("notification given up")
    assert inbox.titles(deployment, job) == ["JOB has stopped running"] * 2
    assert "answered 403" in finalize.log.read_text()
    assert "hush" not in finalize.log.read_text()


def test_a_message_outlives_the_process_that_was_sending_it(without, erp, drop, inbox):
    deployment, killed = without(*STAGES), threading.Event()
    at_first(inbox, "POST", lambda *_: killed.wait(60) and None)
    job = told(deployment, erp.profile, drop, inbox, schedule=YEARLY)
    make_due(deployment, job, timedelta(minutes=6))
    [finalize] = deployment.start("finalize", CROSSDOCK_OVERDUE_SECONDS="1")
    eventually(lambda: inbox.calls)
    at_site(deployment, look_and_send)
    finalize.stop(signal.SIGKILL)
    killed.set()
    assert len(inbox.calls) == 1
    move(deployment, job, "notices", "due", "2 min")
    assert inbox.titles(deployment, job) == ["JOB has stopped running"] * 2


def test_a_job_that_had_stopped_has_recovered_when_a_run_has_finished(cd, erp, drop, inbox):
    erp.stock(1)
    job = told(cd, erp.profile, drop, inbox, schedule=YEARLY)
    sql = """
        insert into crossdock.alarms select id, 'stall', 'failed', now(), false from crossdock.jobs where name = $1"""
    cd.store.execute(sql, job)
    assert inbox.titles(cd, job) == []
    tick(cd, job)
    ended(cd, job)
    assert inbox.titles(cd, job) == ["JOB has recovered"]


def look_for_files(deployment, job):
    move(deployment, job, "pickups", "due", "2 hours")
    at_site(deployment, pickups.look)
    untold = f"select count(*) from crossdock.pickups where {OF_JOB} and not is_told and due > now()"
    eventually(lambda: not deployment.store.value(untold, job))


@pytest.mark.parametrize("place", ["local", "sftp"])
def test_files_that_nobody_takes_are_told_together_and_once(cd, erp, drop, inbox, tmp_path, request, place):
    erp.stock(1)
    server = {"sftp": request.getfixturevalue("sftp")} if place == "sftp" else {}
    job = told(cd, erp.profile, drop | server | {"pickupWithin": 3600}, inbox, goods(cursor=None))
    taken, *left = (cd.run(job)["mappings"][0]["files"][0] for _ in range(3))
    at_site(cd, pickups.look)
    assert inbox.titles(cd, job) == []
    (tmp_path / taken.rpartition("/")[2]).unlink()
    look_for_files(cd, job)
    assert inbox.titles(cd, job) == ["2 files of JOB not picked up"]
    text = inbox.calls[0].json["message"]
    assert [file.rpartition("/")[2] in text for file in (taken, *left)] == [False, True, True]
    cd.run(job)
    look_for_files(cd, job)
    assert len(inbox.titles(cd, job)) == 1
    move(cd, job, "alarms", "told_at", "1 hour")
    look_for_files(cd, job)
    assert inbox.titles(cd, job)[1:] == ["1 file of JOB not picked up"]


def test_a_shared_file_waits_since_its_first_append_and_afresh_once_it_was_taken(cd, erp, drop, inbox, tmp_path):
    erp.stock(1)
    job = told(cd, erp.profile, drop | {"pickupWithin": 3600, "filenamePattern": "all"}, inbox, goods(cursor=None))
    since = f"select delivered_at from crossdock.pickups where {OF_JOB}"
    first, second = (cd.run(job) and cd.store.value(since, job) for _ in range(2))
    (tmp_path / "all.csv").unlink()
    cd.run(job)
    assert first == second < cd.store.value(since, job)


def test_urls_are_credentials_that_outlast_a_rename_and_can_be_tested(cd, erp, drop, inbox):
    (cd.home / "pager").write_text(inbox.address("hush-too") + "\n")
    job = told(cd, erp.profile, drop, inbox, notify={"urls": [inbox.address("hush-old"), "secret:pager"]})
    document = cd.json("export")["jobs"][job]
    assert document["notify"]["urls"] == [f"${{{job.upper()}_NOTIFY_URLS_0}}", "secret:pager"]
    document["notify"]["urls"] = [inbox.address(), "secret:pager", "secret:absent"]
    shown = cd.call("apply", cd.file({"jobs": {job: document}})).out
    cd.call("rename", "profile", f"{job}-in", f"{job}-erp")
    attempts = cd.json("notify", "test", job, status=1)
    assert [(it["service"], bool(it["error"])) for it in attempts] == [("JSON", False), ("JSON", False), (None, True)]
    assert [call.path for call in inbox.calls] == ["/hush", "/hush-too"]
    erp.stock(1)
    cd.run(job)
    stored = [cd.store.rows(f"select t::text from crossdock.{table} t") for table in ("jobs", "runs", "audit")]
    assert f"{inbox.server_port}/hush" not in f"{shown} {attempts} {stored}"


@pytest.mark.parametrize("url", ["hush", "slak://hush", "slack://hush", "json://[hush", "secret:../hush", "***", ""])
def test_validate_refuses_a_url_without_repeating_it(tmp_path, drop, url):
    job = {"source": "erp", "target": "drop", "mappings": ["goods"], "notify": {"urls": [url]}}
    profiles = {"erp": {"connector": "sql", "url": "sqlite:////erp.db"}, "drop": drop}
    (tmp_path / "c.json").write_text(
        json.dumps({"profiles": profiles, "mappings": {"goods": goods()}, "jobs": {"j": job}})
    )
    output = crossdock("validate", tmp_path, status=2)
    assert "jobs.j.notify.urls.0" in output.out + output.err
    assert "hush" not in (output.out + output.err).replace(str(tmp_path), "")
