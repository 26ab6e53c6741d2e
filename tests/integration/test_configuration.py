import json
import stat
from urllib.parse import urlsplit

from crossdock import urls
from support.deployment import crossdock
from support.systems import goods, tally


def changes(deployment, document, *words):
    return {it["name"]: it for it in deployment.json("apply", deployment.file(document), *words)}


def test_apply_shows_what_changes_and_a_dry_run_stores_nothing(own, erp, drop):
    job = own.job(erp.profile, drop, goods())
    reordered = {**goods(), "transformation": {"fields": {"title": "name", "sku": "code", "cost": "price"}}}
    document = {
        "profiles": {f"{job}-in": {"connector": "sql", "url": "postgresql://a:hush@db/b"}, f"{job}-out": drop},
        "mappings": {f"{job}-1": reordered, "new": goods()},
    }
    before, found = own.json("export"), changes(own, document, "--dry-run")
    assert [it["change"] for it in found.values()] == ["updated", "unchanged", "updated", "created"]
    place = urls.place(erp.url)
    assert found[f"{job}-in"]["differences"] == [{"path": "url", "before": place, "after": "db:5432/b"}]
    assert [it["path"].split(".")[-1] for it in found[f"{job}-1"]["differences"]] == ["price", "cost", "fields (order)"]
    assert (own.json("export"), changes(own, document)) == (before, found)
    assert {it["change"] for it in changes(own, document).values()} == {"unchanged"}


def test_apply_stores_all_or_none_and_minds_the_jobs_already_stored(own, erp, drop):
    job = own.job(erp.profile, drop, goods())
    before = own.json("export")
    error = own.call("apply", own.file({"profiles": {"fine": drop, f"{job}-in": drop}}), status=2).err
    assert (f"jobs.{job}.source" in error, "cannot be a source" in error) == (True, True)
    assert own.json("export") == before
    own.call("apply", own.file({"jobs": {"second": before["jobs"][job]}}))


def test_apply_warns_that_runs_will_share_a_file(cd, drop):
    output = cd.call("apply", cd.file({"profiles": {"shared": {**drop, "filenamePattern": "{date}"}}}))
    assert "share a file" in output.err


def test_credentials_are_stored_encrypted_and_open_only_with_their_key(own, erp, drop):
    job, password = own.job(erp.profile, drop, goods()), urlsplit(erp.url).password
    assert password not in str(own.store.rows("select * from crossdock.profiles"))
    assert stat.S_IMODE((own.home / "encryption.key").stat().st_mode) == 0o600
    assert "PostgreSQL" in own.json("profile", "test", f"{job}-in")["message"]
    own.environment["CROSSDOCK_ENCRYPTION_KEY"] = "another key"
    assert "CROSSDOCK_ENCRYPTION_KEY" in own.call("profile", "test", f"{job}-in", status=1).err
    own.job(erp.profile, drop, goods(), name=job)
    assert own.json("profile", "test", f"{job}-in")["ok"]


def test_a_worker_reads_a_secret_when_it_needs_it(cd, erp, drop):
    erp.stock(1)
    job = cd.job({"connector": "sql", "url": "secret:erp-url"}, drop, goods())
    assert "secret:erp-url cannot be read" in cd.run(job, status=1)["error"]
    (cd.home / "erp-url").write_text("oracle://a:hush@db/b")
    error = cd.run(job, status=1)["error"]
    assert ("postgresql://" in error, "hush" in error) == (True, False)
    (cd.home / "erp-url").write_text(erp.url + "\n")
    assert tally(cd.run(job)) == {"read": 1, "created": 1}


def test_an_export_has_no_credential_and_applies_again_unchanged(own, erp, drop):
    mapping = goods()
    mapping["transformation"]["fields"]["note"] = {"value": "$${kept}"}
    own.job(erp.profile, drop, mapping, name="shop")
    exported = own.call("export").out
    assert json.loads(exported)["profiles"]["shop-in"] == {"connector": "sql", "url": "${SHOP_IN_URL}"}
    own.environment["SHOP_IN_URL"] = erp.url
    assert {it["change"] for it in changes(own, json.loads(exported)).values()} == {"unchanged"}


def test_a_new_name_keeps_ledger_cursor_history_and_dead_letters(cd, erp, drop):
    erp.stock(3)
    erp.execute("update goods set name = null where id = 3")
    job = cd.job(erp.profile, drop, goods())
    cd.run(job, status=3)
    cursor = cd.cursor(job)
    for kind, ending in (("profile", "-in"), ("profiles", "-out"), ("Mapping", "-1"), ("job", "")):
        cd.call("rename", kind, job + ending, f"new{job}{ending}")
    job = f"new{job}"
    assert (cd.cursor(job), len(cd.json("runs", "list", job)), cd.letters(job)[0]["mapping"]) == (cursor, 1, f"{job}-1")
    assert tally(cd.run(job, "--mode", "reconcile", status=3)) == {"read": 3, "unchanged": 2, "failed": 1}
    assert "already" in cd.call("rename", "profile", f"{job}-in", f"{job}-out", status=2).err


def test_delete_refuses_what_is_in_use_and_what_comes_back_is_not_sent_twice(cd, erp, drop):
    erp.stock(2)
    erp.execute("update goods set name = null where id = 2")
    job = cd.job(erp.profile, drop, goods())
    run = cd.run(job, status=3)
    assert f"used by {job}" in cd.call("delete", "mapping", f"{job}-1", status=2).err
    assert "dead letters" in cd.call("delete", "job", job, status=2).err
    cd.call("dlq", "discard", job)
    for kind, ending in (("job", ""), ("mapping", "-1"), ("profile", "-in"), ("profile", "-out")):
        cd.call("delete", kind, job + ending)
    assert job not in cd.call("export").out
    assert not cd.store.value("select count(*) from crossdock.dead_letters where run_id = $1", run["correlationId"])
    assert cd.store.value("select credentials from crossdock.profiles where name = $1", f"{job}-in") is None
    cd.job(erp.profile, drop, goods(), name=job)
    assert tally(cd.run(job, status=3)) == {"read": 2, "unchanged": 1, "failed": 1}


def test_a_job_with_a_new_target_starts_afresh_and_replays_its_old_letters_there(cd, erp, drop):
    erp.stock(2)
    erp.execute("update goods set name = null where id = 2")
    job = cd.job(erp.profile, drop, goods())
    cd.run(job, status=3)
    moved = {**cd.json("export")["jobs"][job], "target": f"{job}-other"}
    cd.call("apply", cd.file({"profiles": {f"{job}-other": drop}, "jobs": {job: moved}}), "--forget-ledger")
    erp.execute("update goods set name = 'Mended'")
    assert (cd.cursor(job), tally(cd.replay(job)), cd.letters(job)) == (None, {"read": 1, "created": 1}, [])


def test_a_profile_test_says_why_it_failed(cd, tmp_path):
    cd.call("apply", cd.file({"profiles": {"lost": {"connector": "flatfile", "outputDirectory": f"{tmp_path}/no"}}}))
    answer = cd.json("profile", "test", "lost", status=1)
    assert (answer["ok"], "does not exist" in answer["message"]) == (False, True)


def test_with_nothing_running_apply_still_reports_a_bad_file_first(tmp_path):
    environment, file = {"CROSSDOCK_HOME": str(tmp_path)}, tmp_path / "job.json"
    file.write_text('{"jobs": {"a": {"source": "b", "target": "c", "mappings": ["d"], "batchsize": 1}}}')
    assert "batchSize" in crossdock("apply", file, status=2, environment=environment).err
    file.write_text('{"jobs": {"a": {"source": "b", "target": "c", "mappings": ["d"]}}}')
    assert "crossdock up" in crossdock("apply", file, status=1, environment=environment).err
