import hashlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

from chaos.checker import check

HEADER = "job,sku,title,price\r\n"
DOUBT = {"job": "blind", "key": "1", "category": "unknown", "error": "The record may exist at the target."}


def run(job, **counts):
    counts = {"read": sum(counts.values()), "created": 0, "updated": 0, "unchanged": 0, "failed": 0, **counts}
    status = "partial" if counts["failed"] else "success"
    about = {"correlationId": job, "job": job, "mode": "incremental", "finishedAt": "now", "error": None}
    return {**about, "status": status, "counts": counts}


def letter(**keys):
    bad = {"job": "csv", "key": "2", "category": "permanent", "error": "name is required"}
    return {**bad, "stage": "normalize", "status": "pending", **keys}


def rows(titles, job="csv"):
    return HEADER + "".join(f"{job},1,{title},1.25\r\n" for title in titles)


def journal(job, *writes):
    return [[job, action, id, "1", title, "1.25"] for action, id, title in map(str.split, writes)]


def manifest(text):
    return json.dumps({"count": 1, "sha256": hashlib.sha256(text.encode()).hexdigest()})


XML = "<items><item><job>xml</job><sku>1</sku><title>A</title><price>1.25</price></item></items>"
VERSIONS = {"csv": "ABCA", "table": "AB", "xml": "A", "atomic": "A", "blind": "A"}
SOUND = {
    "history.json": [
        *([job, "1", name, "1.25", False] for job, names in VERSIONS.items() for name in names),
        ["csv", "2", None, "2.25", True],
    ],
    "journal.json": journal("table", "create 7 A", "update 7 B", "update 7 B") + journal("blind", "create 1 A"),
    "writebacks.json": {"1": "7"},
    "accepted.json": ["csv"],
    "runs.json": [
        run("csv", created=1, updated=2, failed=1),
        run("table", created=1, updated=1),
        run("xml", created=1),
        run("atomic", created=1),
        run("blind", failed=1),
    ],
    "pending.json": [letter(), letter(**DOUBT)],
    "replaying.json": [],
    "files/csv/goods.csv": rows("ABA"),
    "files/xml/goods.xml": XML,
    "files/atomic/a.csv": rows("A", "atomic"),
    "files/atomic/a.csv.manifest.json": manifest(rows("A", "atomic")),
}


def with_run(changed):
    return {"runs.json": [changed if each["job"] == changed["job"] else each for each in SOUND["runs.json"]]}


def in_table(*writes):
    return {"journal.json": journal("table", *writes) + journal("blind", "create 1 A")}


def checked(folder, changes):
    for name, content in (SOUND | changes).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return check(folder)


def test_sound_evidence_has_no_findings(tmp_path):
    figures = {"records": 6, "versions": 10, "runs": 5, "parked as bad": 1, "parked in doubt": 1}
    assert checked(tmp_path, {}) == ([], figures)


def test_a_record_that_the_target_has_deleted_may_be_created_again(tmp_path):
    again = in_table("create 7 A", "delete 7 A", "create 8 B") | with_run(run("table", created=2))
    assert checked(tmp_path, again)[0] == []


DOCTORED = {
    "a row is missing": ("lost", {"files/xml/goods.xml": "<items/>"}),
    "the way back to A is missing": ("lost", {"files/csv/goods.csv": rows("ABC")}),
    "a bad row has no letter": ("lost", {"pending.json": [letter(**DOUBT)]}),
    "a letter has no reason": ("lost", {"pending.json": [letter(error=""), letter(**DOUBT)]}),
    "a row is appended twice": ("doubled", {"files/csv/goods.csv": rows("ABAA")}),
    "a record is created twice": ("doubled", in_table("create 7 A", "create 8 B")),
    "an older row follows a newer": ("stale", {"files/csv/goods.csv": rows("ACBA")}),
    "a stale update is put right later": ("stale", in_table("create 7 B", "update 7 A", "update 7 B")),
    "an update goes to another record": ("misplaced", in_table("create 7 A", "update 8 B")),
    "a stranger's record is overwritten": (
        "overwritten",
        {"journal.json": [["table", "create", "7", "stranger-7", "Theirs", "1"], *journal("table", "update 7 B")]},
    ),
    "another key's record is overwritten": (
        "overwritten",
        {"journal.json": [*SOUND["journal.json"], ["table", "update", "7", "2", "B", "1.25"]]},
    ),
    "a stranger's record keeps its key and gets our values": (
        "overwritten",
        {"journal.json": [["table", action, "9", "stranger-9", "B", "1.25"] for action in ("create", "update")]},
    ),
    "a record that the target has lost does not come back": ("lost", in_table("create 7 A", "delete 7 A")),
    "a price is cut short": ("misread", {"files/csv/goods.csv": rows("ABA").replace("B,1.25", "B,1")}),
    "a value was never at the source": ("invented", {"files/csv/goods.csv": rows("AZA")}),
    "a row has no end": ("torn", {"files/csv/goods.csv": rows("ABA")[:-1]}),
    "half a row is in the middle": ("torn", {"files/csv/goods.csv": rows("ABA").replace("csv,1,B", "csv,1csv,1,B")}),
    "the header comes again": ("torn", {"files/csv/goods.csv": rows("AB") + rows("A")}),
    "the XML is not closed": ("torn", {"files/xml/goods.xml": XML[:-3]}),
    "a hidden file is left": ("torn", {"files/atomic/.b.csv.1.part": HEADER}),
    "a manifest is wrong": ("torn", {"files/atomic/a.csv.manifest.json": manifest("")}),
    "a good row stays parked": ("parked", {"pending.json": [*SOUND["pending.json"], letter(key="1")]}),
    "a record has two letters": ("parked", {"pending.json": [*SOUND["pending.json"], letter()]}),
    "a letter stays in a replay": ("parked", {"pending.json": [], "replaying.json": [letter(status="replaying")]}),
    "a writeback is missing": ("writeback", {"writebacks.json": {"1": None}}),
    "a run is still running": ("unfinished", with_run(run("xml", created=1) | {"status": "running"})),
    "a run has vanished": ("unfinished", {"accepted.json": ["other"]}),
    "a run does not add up": ("counts", with_run(run("xml", created=1, read=2))),
    "a failure is called a success": ("counts", with_run(run("blind", failed=1) | {"status": "success"})),
    "a create is counted twice": ("counts", with_run(run("table", created=2))),
    "a create is not counted": ("counts", with_run(run("table", updated=1))),
    "an append is not counted": ("counts", with_run(run("csv", created=1, updated=1, failed=1))),
}


@pytest.mark.parametrize(("kind", "changes"), DOCTORED.values(), ids=DOCTORED)
def test_doctored_evidence_is_found_out(tmp_path, kind, changes):
    findings, _ = checked(tmp_path, changes)
    assert kind in {each.kind for each in findings}


def test_the_checker_imports_nothing_of_the_product():
    script = "import sys, chaos.checker; print([name for name in sys.modules if name.startswith('crossdock')])"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent.parent, text=True)
    assert printed == "[]\n"
