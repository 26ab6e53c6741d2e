import zipfile

import pytest

from crossdock.limits import MIB
from support.systems import skus
from support.workbooks import MAIN, SHEET, STYLES, TEXTS, row, sheet, texts, workbook

pytestmark = pytest.mark.long

START = "id,name,price\n1,a,1\n"
ENTITIES = "".join(f'<!ENTITY e{number + 1} "{f"&e{number};" * 10}">' for number in range(10))
LAUGHS = f'<!DOCTYPE items [<!ENTITY e0 "ha">{ENTITIES}]>'
FAR_CORNER = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'


def one_long_text_in_every_column():
    wide = sheet(row(2, more=b'<c t="s"><v>0</v></c>' * 500)).replace(b"</row>", row(*range(500))[5:], 1)
    return workbook({SHEET: wide, TEXTS: texts(b"<si><t>%s</t></si>" % (b"x" * 3 * MIB))})


REFUSED = {
    "a line without end": ("a.csv", lambda: START + "x" * 20 * MIB, "4 MiB"),
    "a quote that is not closed": ("a.csv", lambda: START + '2,"b\n' + f"{'x' * 999}\n" * 20_000, "4 MiB"),
    "a JSON text without end": ("a.json", lambda: '["' + "x" * 20 * MIB, "4 MiB"),
    "JSON that only opens": ("a.json", lambda: "[" * MIB, "64 levels"),
    "a JSON line without end": ("a.jsonl", lambda: '{"id": "' + "x" * 20 * MIB, "4 MiB"),
    "an XML text without end": ("a.xml", lambda: "<items><item>" + "x" * 20 * MIB, "4 MiB"),
    "an XML record of a million elements": ("a.xml", lambda: "<items><item>" + "<a/>" * 3 * MIB, "4 MiB"),
    "entities in a text": ("a.xml", lambda: LAUGHS + "<items><item>&e10;</item></items>", "never expanded"),
    "entities in an attribute": ("a.xml", lambda: LAUGHS + '<items a="&e10;"/>', "never expanded"),
    "entities in a workbook": ("a.xlsx", lambda: workbook({TEXTS: LAUGHS.encode() + texts(b"")}), "never expanded"),
    "a workbook of gigabytes": ("a.xlsx", lambda: workbook({}, claims={SHEET: 2000 * MIB}), "1 GiB"),
    "a workbook packed too tightly": ("a.xlsx", lambda: workbook({SHEET: [b" " * MIB] * 40}), "100 times its size"),
    "a part that understates its size": (
        "a.xlsx",
        lambda: workbook({STYLES: [b" " * MIB] * 40}, claims={STYLES: 100}),
        "cannot be read as a workbook",
    ),
    "a packing without bounds": ("a.xlsx", lambda: workbook({}, zipfile.ZIP_BZIP2), "not packed as spreadsheets"),
    "a shared text without end": ("a.xlsx", lambda: workbook({TEXTS: texts(b"<si><t>" + b"x" * 20 * MIB)}), "4 MiB"),
    "a row of millions of cells": (
        "a.xlsx",
        lambda: workbook({SHEET: sheet(row(more=b"<c/>" * 7 * MIB))}),
        "1,000,000 tags",
    ),
    "millions of styles": (
        "a.xlsx",
        lambda: workbook({STYLES: b"<styleSheet %s><cellXfs>%s</cellXfs></styleSheet>" % (MAIN, b"<xf/>" * 6 * MIB)}),
        "1,000,000 tags",
    ),
}
PARKED = {
    "a stray quote": ("a.csv", lambda: START + '2,"b,2\n3,c,3\n', "quote is not closed"),
    "rows of millions of cells": ("a.csv", lambda: START + f"{'ab,' * MIB}\n" * 3 + "3,c,3\n", "limit of 16,384"),
    "one long text in every column": ("a.xlsx", one_long_text_in_every_column, "4 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_past_a_limit_fails_its_read_and_names_the_limit(sync_file, case):
    name, content, limit = REFUSED[case]
    run = sync_file(name, content())
    assert (run["status"], name in run["error"], limit in run["error"]) == ("failed", True, True), run["error"]


@pytest.mark.parametrize("case", PARKED)
def test_a_row_past_a_limit_costs_only_itself(sync_file, tmp_path, case):
    name, content, cause = PARKED[case]
    [letter] = sync_file(name, content())["failures"]
    assert (cause in letter["error"], skus(tmp_path)) == (True, [1, 3]), letter["error"]


def test_a_note_in_the_last_cell_of_a_sheet_is_passed_over(sync_file, tmp_path):
    run = sync_file("a.xlsx", workbook({SHEET: sheet(after=FAR_CORNER)}))
    assert (run["status"], run["counts"]["filtered"], skus(tmp_path)) == ("success", 1, [1, 3])


def test_rows_that_are_formatted_up_to_the_last_column_are_passed_over(sync_file, tmp_path):
    run = sync_file("a.xlsx", workbook({SHEET: sheet(b'<row><c r="XFD1" s="0"/></row>' * 30_000)}))
    assert (run["status"], skus(tmp_path)) == ("success", [1, 3])


def test_a_row_that_is_out_of_order_in_its_sheet_is_not_lost(sync_file, tmp_path):
    sync_file("a.xlsx", workbook({SHEET: sheet(after=row(2, "b", 2).replace(b"<row>", b'<row r="2">'))}))
    assert skus(tmp_path) == [1, 2, 3]
