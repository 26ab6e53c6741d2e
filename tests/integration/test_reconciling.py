import io

import pytest

from support.scripted import Answer, Scripted
from support.systems import Erp, eventually, goods, tally, written
from support.things import FIND, WRITE, at_first, rename, things, titles


@pytest.fixture
def shop(servers):
    shop = Erp(servers.new_database())
    shop.execute("create table wares (id serial primary key, sku text, title text, price numeric, active boolean)")
    return shop


def wares(extraction=None, **execution):
    return things({"table": "wares", "match": "sku", **execution}, extraction)


def test_a_record_is_created_once_updated_when_it_changes_and_else_left_alone(cd, erp, api):
    erp.stock(30)
    job = cd.job(erp.profile, api.profile(), things())
    assert tally(cd.run(job)) == {"read": 30, "created": 30}
    rename(erp, 1, "Bolt")
    rename(erp, 2, "Good 2")
    assert tally(cd.run(job)) == {"read": 2, "updated": 1, "unchanged": 1}
    assert api.things[cd.json("record", job, "1")[0]["targetId"]]["title"] == "Bolt"
    assert tally(cd.run(job, "--mode", "reconcile")) == {"read": 30, "unchanged": 30}
    assert len(api.calls) == 31
    assert tally(cd.run(job, "--mode", "full")) == {"read": 30, "updated": 30}


def test_a_record_that_the_target_has_is_updated_and_one_with_two_matches_is_parked(cd, erp, shop):
    erp.stock(3)
    shop.execute("insert into wares (sku, title) values ('1', 'By hand'), ('2', 'Twin'), ('2', 'Twin')")
    job = cd.job(erp.profile, shop.profile, wares())
    expected = {"read": 3, "created": 1, "updated": 1, "failed": 1}
    assert tally(cd.run(job, "--dry-run")) == expected
    assert tally(cd.run(job, status=3)) == expected
    assert shop.rows("select id, title from wares where sku = '1'") == [(1, "Good 1")]
    assert [(it["key"], "Several records" in it["error"]) for it in cd.letters(job)] == [("2", True)]


@pytest.mark.parametrize("target", ["sql", "rest"])
def test_two_records_that_match_each_other_make_one_at_the_target(cd, erp, shop, api, target):
    erp.stock(2)
    mapping = wares() if target == "sql" else things(FIND)
    mapping["transformation"]["fields"]["sku"] = {"value": "7"}
    job = cd.job(erp.profile, shop.profile if target == "sql" else api.profile(), mapping)
    assert tally(cd.run(job)) == {"read": 2, "created": 1, "updated": 1}
    assert shop.value("select count(*) from wares") + len(api.things) == 1


@pytest.mark.parametrize(
    ("execution", "counts", "held"),
    [
        ({"only": "create"}, {"created": 1, "filtered": 1}, ["By hand", "Good 2"]),
        ({"only": "update"}, {"updated": 1, "filtered": 1}, ["Good 1"]),
        ({"only": "create", "otherwise": "fail"}, {"created": 1, "failed": 1}, ["By hand", "Good 2"]),
    ],
)
def test_only_is_judged_after_matching(cd, erp, shop, execution, counts, held):
    erp.stock(2)
    shop.execute("insert into wares (sku, title) values ('1', 'By hand')")
    run = cd.run(cd.job(erp.profile, shop.profile, wares(**execution)), status=None)
    assert tally(run) == {"read": 2, **counts}
    assert [title for (title,) in shop.rows("select title from wares order by id")] == held


def test_a_file_that_takes_only_new_records_gets_no_second_row(cd, erp, drop, tmp_path):
    erp.stock(1)
    job = cd.job(erp.profile, drop, goods() | {"execution": {"only": "create"}})
    cd.run(job)
    rename(erp, 1, "Bolt")
    assert tally(cd.run(job)) == {"read": 1, "filtered": 1}
    assert [row["title"] for row in written(tmp_path)] == ["Good 1"]


def test_a_record_deleted_at_the_target_is_created_anew_under_a_new_idempotency_key(cd, erp, api):
    erp.stock(1)
    job = cd.job(erp.profile, api.profile(), things())
    cd.run(job)
    api.things.clear()
    assert tally(cd.run(job, "--mode", "full")) == {"read": 1, "created": 1}
    assert len({call.headers["Idempotency-Key"] for call in api.called("POST")}) == 2
    assert [cd.json("record", job, "1")[0]["targetId"]] == list(api.things)


def test_an_older_version_that_is_retried_late_does_not_overwrite_the_newer(cd, erp, api):
    erp.stock(1)
    job = cd.job(erp.profile, api.profile(), things(), retry={"delays": [0.2], "max": 500})
    api.script = lambda call, usual: Answer(500) if call.json["title"] == "Good 1" else usual(call)
    older = cd.begin(job)
    eventually(lambda: api.calls)
    rename(erp, 1, "Newer")
    cd.run(job, "--key", "1")
    assert tally(cd.finished(older)) == {"read": 1, "unchanged": 1}
    assert titles(api) == [(1, "Newer")]


def test_a_refused_login_parks_the_records_without_trying_each(cd, erp, api):
    erp.stock(200)
    api.script = lambda call, usual: Answer(401, {"message": "who are you"})
    job = cd.job(erp.profile, api.profile(), things())
    assert tally(cd.run(job, status=1)) == {"read": 200, "failed": 200}
    assert {letter["category"] for letter in cd.letters(job)} == {"permanent"}
    assert len(api.calls) <= 32


def test_a_target_that_stays_unreachable_breaks_the_run_off_and_leaves_the_cursor(cd, erp, closed_port):
    erp.stock(20)
    job = cd.job(erp.profile, {"connector": "rest", "baseUrl": f"http://127.0.0.1:{closed_port}"}, things())
    run = cd.run(job, status=1)
    assert (tally(run), cd.cursor(job), str(closed_port) in run["error"]) == ({}, None, True)
    assert [(letter["key"], letter["category"]) for letter in cd.letters(job)] == [(None, "transient")]


def test_forgetting_asks_first_and_then_has_the_record_created_again(cd, erp, api, monkeypatch):
    erp.stock(3)
    job = cd.job(erp.profile, api.profile(), things())
    cd.run(job)
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    assert "3 records" in cd.call("ledger", "forget", job, status=2).err
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert cd.json("ledger", "forget", job, f"{job}-1", "--key", "2") == {"forgotten": 1}
    assert cd.json("record", job, "2") == []
    assert tally(cd.run(job, "--mode", "reconcile")) == {"read": 3, "created": 1, "unchanged": 2}
    assert len({call.headers["Idempotency-Key"] for call in api.calls}) == 4
    assert cd.json("ledger", "forget", job, "--yes") == {"forgotten": 3}


@pytest.mark.parametrize(("flag", "outcome"), [("--keep-ledger", "unchanged"), ("--forget-ledger", "created")])
def test_a_new_address_needs_the_users_word_on_the_ledger(cd, erp, api, flag, outcome):
    erp.stock(2)
    job = cd.job(erp.profile, api.profile(), things())
    cd.run(job)
    cd.call("apply", cd.file({"profiles": {f"{job}-out": api.profile(auth={"type": "bearer", "token": "new"})}}))
    with Scripted() as other:
        moved = cd.file({"profiles": {f"{job}-out": other.profile()}})
        assert f"profiles.{job}-out.baseUrl: this is a new address" in cd.call("apply", moved, status=2).err
        cd.call("apply", moved, "--forget-ledger", "--dry-run")
        assert cd.json("record", job, "1")
        cd.call("apply", moved, flag)
        assert tally(cd.run(job, "--mode", "reconcile")) == {"read": 2, outcome: 2}


def test_pointing_a_mapping_at_another_table_warns_of_the_ledgers_ids(cd, erp, shop):
    erp.stock(1)
    cd.run(job := cd.job(erp.profile, shop.profile, wares()))
    assert "ledger forget" in cd.call("apply", cd.file({"mappings": {f"{job}-1": wares(table="others")}})).err


def test_nested_credentials_are_stored_encrypted_and_exported_as_variables(cd, erp, api):
    erp.stock(1)
    (cd.home / "tenant").write_text("from-a-file")
    headers = {"X-Signature": "hush-header", "X-Tenant": "secret:tenant"}
    job = cd.job(erp.profile, api.profile(auth={"type": "bearer", "token": "hush-token"}, headers=headers), things())
    cd.run(job)
    sent = api.calls[0].headers
    assert (sent["Authorization"], sent["X-Signature"]) == ("Bearer hush-token", "hush-header")
    assert sent["X-Tenant"] == "from-a-file"
    exported = cd.json("export")["profiles"][f"{job}-out"]
    assert exported["auth"] == {"type": "bearer", "token": f"${{{job.upper()}_OUT_AUTH_TOKEN}}"}
    changed = cd.call(
        "apply", cd.file({"profiles": {f"{job}-out": api.profile(auth={"type": "bearer", "token": "hush"})}})
    )
    stored = cd.store.value("select string_agg(profiles::text, '') from crossdock.profiles")
    assert "auth.token" in changed.out
    assert "hush" not in f"{exported} {changed} {stored}"


def switching_off(**missing):
    return {"missing": {"fields": {"active": {"value": False}}, **missing}}


def test_a_record_that_left_the_source_is_sent_once_and_again_when_it_returns(cd, erp, shop):
    erp.stock(20)
    mapping = wares({"cursor": None}) | switching_off()
    mapping["transformation"]["fields"]["active"] = {"value": True}
    job = cd.job(erp.profile, shop.profile, mapping)
    cd.run(job)
    erp.execute("create table away as select * from goods where id in (4, 5); delete from goods where id in (4, 5)")
    assert tally(cd.run(job, "--limit", "18")) == {"read": 18, "unchanged": 18}
    assert tally(cd.run(job, "--dry-run")) == tally(cd.run(job)) == {"read": 20, "unchanged": 18, "removed": 2}
    assert shop.rows("select sku, title from wares where not active order by 1") == [("4", "Good 4"), ("5", "Good 5")]
    assert tally(cd.run(job)) == {"read": 18, "unchanged": 18}
    erp.execute("insert into goods select * from away")
    assert tally(cd.run(job)) == {"read": 20, "unchanged": 18, "updated": 2}
    assert shop.value("select bool_and(active) from wares")


def test_only_a_read_of_everything_finds_what_is_missing_and_a_mass_exit_sends_nothing(cd, erp, shop):
    erp.stock(10, "now() - interval '1 day' * n")
    job = cd.job(erp.profile, shop.profile, wares() | switching_off(maxPercent=20))
    cd.run(job)
    erp.execute("delete from goods where id > 7")
    assert tally(cd.run(job)) == {}
    assert "3 of 10 delivered records" in (error := cd.run(job, "--mode", "reconcile", status=3)["error"])
    assert ("maxPercent" in error, shop.value("select count(active) from wares")) == (True, 0)


def test_a_refused_farewell_is_parked_and_its_replay_sends_it(cd, erp, api):
    erp.stock(10)
    job = cd.job(erp.profile, api.profile(), things(WRITE, {"cursor": None}, **switching_off()))
    cd.run(job)
    erp.execute("delete from goods where id = 3")
    at_first(api, "PUT", lambda call, usual: Answer(409, {"message": "it is in a basket"}), times=2)
    [letter] = cd.run(job, status=3)["failures"]
    assert cd.json("dlq", "show", letter["id"])["payload"] == {"active": False}
    assert tally(cd.replay(job)) == {"read": 1, "removed": 1}
    assert ([it["sku"] for it in api.things.values() if "active" in it], cd.letters(job)) == (["3"], [])


def with_parents(cd, erp, api, *, order, **settings):
    """Each good refers to the row of the table makers that has its id."""
    makers = things(WRITE, {"table": "makers"})
    child = things()
    child["transformation"]["fields"]["maker"] = {"from": "code", "refAs": "number"}
    name = cd.job(erp.profile, api.profile(), goods() | {"execution": WRITE})
    child["transformation"]["fields"]["maker"]["ref"] = f"{name}-makers"
    job = {"source": f"{name}-in", "target": f"{name}-out", "mappings": [f"{name}-{each}" for each in order]}
    mappings = {f"{name}-makers": makers, f"{name}-1": child}
    cd.call("apply", cd.file({"mappings": mappings, "jobs": {name: job | settings}}))
    return name


def test_a_record_that_comes_before_its_parent_has_it_delivered_and_then_goes_through(cd, erp, api):
    erp.stock(3)
    erp.execute("create table makers as select id, 'Maker ' || id as name, price, changed from goods")
    job = with_parents(cd, erp, api, order=["makers", "1"], retry={"delays": [0.2], "max": 200})
    cd.call("rename", "mapping", f"{job}-makers", f"{job}-parents")
    assert tally(cd.run(job, "--mapping", f"{job}-1")) == {"read": 3, "created": 3}
    pairs = {(it["title"], api.things[str(it["maker"])]["title"]) for it in api.things.values() if "maker" in it}
    assert (pairs, len(api.things)) == ({(f"Good {n}", f"Maker {n}") for n in (1, 2, 3)}, 6)


def test_a_parent_that_the_source_lacks_parks_the_child_after_one_attempt_to_fetch_it(cd, erp, api):
    erp.stock(1)
    erp.execute("create table makers as select * from goods where false")
    job = with_parents(cd, erp, api, order=["makers", "1"], retry={"delays": [0.05]})
    [letter] = cd.run(job, status=1)["failures"]
    assert (letter["stage"], letter["category"]) == ("transform", "transient")
    assert f'maker: "1" has no target id yet in the mapping "{job}-makers"' in letter["error"]
    assert len(cd.json("runs", "list", job)) == 2
