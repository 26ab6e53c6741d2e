"""SAP as a source, through all five workers."""

from datetime import UTC, datetime, timedelta

from connectors.sapb1.company import in_database, in_service_layer
from support.systems import tally, written


def test_a_price_that_changes_without_a_stamp_is_sent_and_nothing_else(cd, sqlite, drop, tmp_path):
    company = in_database(sqlite, "OITM", "ITM1", "OPLN", "OITB")
    job = cd.job(company.profile(), drop, {"entityType": "item"}, {"entityType": "itemgroup"})
    assert [tally(cd.run(job)) for _ in range(2)] == [{"read": 4, "created": 4}, {}]
    company.update("ITM1", {"ItemCode": "B-1", "PriceList": 1}, Price=3)
    assert (tally(cd.run(job)), written(tmp_path)[-1]["price"]) == ({"read": 1, "updated": 1}, "3")


def test_a_change_in_the_hour_that_comes_twice_is_found_under_throttling(cd, sap, drop):
    in_service_layer(sap).books.now = datetime(2024, 10, 27, 2, 59)
    sap.books.change("Orders", 1, Comments="In summer time")
    job = cd.job(sap.profile(), drop, {"entityType": "salesorder", "extraction": {"pageSize": 1}})
    sap.throttle(2)
    assert [tally(cd.run(job)) for _ in range(2)] == [{"read": 2, "created": 2}, {}]
    sap.books.now = datetime(2024, 10, 27, 2, 0, 1)
    sap.books.change("Orders", 2, Comments="In winter time")
    assert tally(cd.run(job)) == {"read": 1, "updated": 1}


def test_a_stamp_ahead_of_a_western_servers_clock_hides_no_change(cd, sap, drop):
    here = datetime.now(UTC).replace(tzinfo=None) - timedelta(hours=8)
    in_service_layer(sap).books.now = here + timedelta(hours=5)
    sap.books.change("BusinessPartners", "L1")
    job = cd.job(sap.profile(), drop, {"entityType": "bp"})
    assert tally(cd.run(job)) == {"read": 3, "created": 3}
    sap.books.now = here
    sap.books.change("BusinessPartners", "S1", CardName="Renamed")
    assert [tally(cd.run(job)) for _ in range(2)] == [{"read": 1, "updated": 1}, {}]
