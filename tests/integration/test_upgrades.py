"""Each released format of the store opens, whole. A file in stores/ is named for its last migration."""

import re
from pathlib import Path

import pytest

from crossdock.store.schema import migrations
from support.console import Console
from support.systems import skus, tally

KEY = "the key of the stored formats"


@pytest.mark.parametrize("dump", sorted((Path(__file__).parent / "stores").iterdir()), ids=lambda path: path.stem)
def test_a_released_store_keeps_its_history_cursor_ledger_letters_and_credentials(own, erp, drop, tmp_path, dump):
    tables = (
        "create schema crossdock; set search_path = crossdock; create table migrations (number int, at timestamptz);"
    )
    own.store.execute(tables + "".join(migrations()[: int(dump.stem)]) + dump.read_text())
    own.environment |= {"CROSSDOCK_ENCRYPTION_KEY": KEY, "CROSSDOCK_HISTORY_DAYS": "36500"}

    assert [tally(run) for run in own.json("runs", "list")] == [{}, {"read": 5, "created": 3, "failed": 2}]
    assert own.cursor("goods") == "2026-03-15T02:00:00Z"
    first, second = own.letters()
    assert (first["key"], second["key"], first["cause"]) == ("4", "5", second["cause"])
    assert len(own.json("versions", "mapping", "goods-1")) == 1
    portal = {
        "connector": "rest",
        "baseUrl": "https://portal.example.com",
        "auth": {"type": "bearer", "token": "stored-token"},
    }
    assert own.json("apply", own.file({"profiles": {"portal": portal}}))[0]["change"] == "unchanged"
    with Console(own) as console:
        assert re.search(r'finished_records_total\{.*"created"\} 3', console.anyone().get("/metrics").text)

    erp.stock(5, changed="'2026-03-15 02:00Z'")
    own.call("apply", own.file({"profiles": {"goods-in": erp.profile, "goods-out": drop}}))
    own.start_all()
    assert tally(own.replay("goods")) == {"read": 2, "created": 2}
    assert tally(own.run("goods", "--mode", "reconcile")) == {"read": 5, "unchanged": 5}
    assert skus(tmp_path) == [4, 5]
