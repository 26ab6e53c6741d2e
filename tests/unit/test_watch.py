from datetime import UTC, datetime, timedelta

import pytest

from crossdock.checking import parse
from crossdock.connectors.reading import Floor
from crossdock.connectors.scale import Scale
from crossdock.connectors.settings import Extraction
from crossdock.runs.step import Outset
from crossdock.runs.watch import Watch
from crossdock.store.cursors import Cursor, Saved

EXTRACTION = parse(Extraction, {"key": "id", "cursor": "changed"})
NOON = datetime(2026, 1, 5, 12, tzinfo=UTC)


def floors(kind, runs, is_ordered=True):
    """Where each run starts. A run is its seconds after noon, the highest value it finds, and whether it ends."""
    cursor, found = None, []
    for seconds, highest, complete in runs:
        at = NOON + timedelta(seconds=seconds)
        scale = Scale(kind, None if kind == "number" else at.isoformat())
        watch = Watch(EXTRACTION, Outset(Saved(cursor), scale, at), "incremental", is_ordered)
        found.append(watch.floor())
        cursor = watch.next_cursor(highest, complete, at)
    return found


def test_looking_back_ends_after_one_complete_read_that_began_a_lookback_later():
    value, back = "2026-01-05T11:59:59Z", Floor("2026-01-05T11:58:59Z", True)
    runs = [(0, value, True), (59, value, True), (61, value, False), (62, value, True), (63, None, True)]
    assert floors("instant", runs) == [None, back, back, back, Floor(value, False)]


def test_a_number_looks_back_to_a_value_that_it_had_a_lookback_ago_however_often_it_moves():
    runs = [(seconds, str(seconds), True) for seconds in range(0, 210, 30)]
    assert [floor and floor.value for floor in floors("number", runs)] == [None, None, None, "0", "0", "60", "60"]


def test_a_source_without_order_looks_back_over_a_number_only_once_per_lookback():
    runs = [(seconds, str(seconds), True) for seconds in range(0, 210, 30)]
    found = [floor and floor.value for floor in floors("number", runs, is_ordered=False)]
    assert found == [None, "0", None, "60", "0", "120", "60"]


def test_a_column_of_days_is_looked_at_again_until_its_day_is_over():
    runs = [(seconds, "2026-01-05", True) for seconds in (0, 3600, 7200, 13 * 3600, 14 * 3600)]
    assert [floor.inclusive for floor in floors("date", runs)[1:]] == [True, True, True, False]


def untyped(saved=None):
    return Watch(EXTRACTION, Outset(Saved(saved), Scale("unknown", NOON.isoformat()), NOON), "incremental", False)


@pytest.mark.parametrize(
    ("texts", "highest"),
    [
        ([None, "9", "10"], "10"),
        (["2026-01-05T10:00:00+02:00", "2026-01-05T09:00:00Z", "2999-01-01T00:00:00Z"], "2026-01-05T09:00:00Z"),
        (["soon", "2026-01-04"], "2026-01-04"),
    ],
)
def test_a_source_without_types_has_its_cursors_compared_as_what_they_turn_out_to_be(texts, highest):
    watch = untyped()
    assert watch.highest(None, watch.marks(texts)) == highest


def test_a_source_without_order_is_sifted_by_the_floor_and_a_partial_read_of_it_leaves_the_cursor():
    watch = untyped(Cursor("changed", "2026-01-05T09:00:00Z", NOON))
    marks = watch.marks(["2026-01-05T11:00:00Z", "2026-01-05T08:58:59Z", None, "2026-01-05T08:59:00Z"])
    assert watch.are_wanted(marks) == [True, False, True, True]
    assert watch.next_cursor(watch.highest(None, marks), False, NOON).value == "2026-01-05T09:00:00Z"
