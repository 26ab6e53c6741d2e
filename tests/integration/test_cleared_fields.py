"""What Crossdock has set at a target, and a record's payload no longer has."""

import pytest

from support.scripted import Answer
from support.systems import tally
from support.things import FIND, PATCH, WRITE, at_first, lose_the_answer, things, wares

BADGE = {"when": "price >= 100", "value": "premium"}


def with_rules(mapping, **rules):
    mapping["transformation"]["fields"] |= rules
    return mapping


def reprice(erp, price, id=1):
    erp.execute("update goods set price = $2, changed = now() where id = $1", id, price)


def test_a_field_whose_when_stops_holding_is_cleared_once_and_one_that_was_never_set_is_left(cd, erp, shop):
    erp.stock(2)
    reprice(erp, 129)
    shop.execute("alter table wares add badge text")
    cd.run(job := cd.job(erp.profile, shop.profile, with_rules(wares(), badge=BADGE)))
    shop.execute("update wares set badge = 'by hand' where sku = '2'")
    erp.execute("update goods set price = 3, changed = now()")
    assert tally(cd.run(job)) == {"read": 2, "updated": 2}
    assert shop.rows("select sku, badge from wares order by 1") == [("1", None), ("2", "by hand")]
    shop.execute("update wares set badge = 'by hand'")
    reprice(erp, 4)
    cd.run(job)
    assert shop.rows("select price::int, badge from wares where sku = '1'") == [(4, "by hand")]


def test_a_field_whose_rule_gets_a_when_later_is_cleared_too(cd, erp, api):
    erp.stock(1)
    cd.run(job := cd.job(erp.profile, api.profile(), with_rules(things(), **{"labels.badge": {"value": "premium"}})))
    cd.job(erp.profile, api.profile(), with_rules(things(), **{"labels.badge": BADGE}), name=job)
    cd.run(job, "--mode", "reconcile")
    assert [thing["labels"] for thing in api.things.values()] == [{"badge": None}]


@pytest.mark.parametrize(
    ("fault", "badge"), [(lose_the_answer, None), (lambda call, usual: Answer(422, {"message": "no"}), "by hand")]
)
def test_a_field_counts_as_set_after_an_update_in_doubt_and_not_after_a_refusal(cd, erp, api, fault, badge):
    erp.stock(1)
    retry = {"max": 0, "maxPermanent": 0}
    cd.run(job := cd.job(erp.profile, api.profile(timeout=1), with_rules(things(FIND), badge=BADGE), retry=retry))
    [thing] = api.things.values()
    thing["badge"] = "by hand"
    at_first(api, "PUT", fault)
    reprice(erp, 129)
    cd.run(job, status=1)
    reprice(erp, 3)
    cd.run(job)
    assert [(it["price"], it["badge"]) for it in api.things.values()] == [(3, badge)]


def test_a_record_that_returns_has_the_fields_of_missing_undone(cd, erp, api):
    erp.stock(10)
    missing = {"fields": {"active": {"value": False}, "removal.at": "now", "title": {"value": "Withdrawn"}}}
    cd.run(job := cd.job(erp.profile, api.profile(), things(WRITE | PATCH, {"cursor": None}, missing=missing)))
    erp.execute("create table away as select * from goods where id = 4; delete from goods where id = 4")
    cd.run(job)
    erp.execute("insert into goods select * from away")
    assert tally(cd.run(job)) == {"read": 10, "unchanged": 9, "updated": 1}
    [back] = (thing for thing in api.things.values() if "active" in thing)
    assert (back["title"], back["active"], back["removal"]) == ("Good 4", True, {"at": None})
    assert tally(cd.run(job)) == {"read": 10, "unchanged": 10}


def test_missing_is_refused_where_it_would_go_by_put(cd, erp, api):
    profiles = {"a": erp.profile, "b": api.profile()}
    mapping = things(WRITE, missing={"fields": {"active": {"value": False}}})
    job = {"source": "a", "target": "b", "mappings": ["m"]}
    file = cd.file({"profiles": profiles, "mappings": {"m": mapping}, "jobs": {"j": job}})
    assert '"PATCH /things/{targetId}"' in " ".join(cd.call("validate", file, status=2).err.split())
