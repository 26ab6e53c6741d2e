"""However a stretch is decoded, each of its records comes out as it would alone."""

from decimal import Decimal

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crossdock import exactjson
from crossdock.mapping.conventions import DECIMAL_COMMAS
from crossdock.mapping.plan import compile_plan
from unit.mapping.plans import ITEM, item_plan

NAMES = ["a", "b", "0", "a.b", "f0", "", "größe", 'x"y', "x\\y", "x\ny", DECIMAL_COMMAS]
PATHS = ["a", "b", "0", "-1.a", "a.b", "a.0", "a.b.a", "a\\.b", "f0", "größe", 'x"y', "nowhere", "nowhere.a"]
scalars = st.sampled_from([None, True, 7, "", "7", "1,5", "Ω", Decimal("1.50"), Decimal("1E+999")])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b", "0"]), inner)
)
records = st.dictionaries(st.sampled_from(NAMES[:2]) | st.sampled_from(NAMES), values, max_size=3)
FLAT = {"price": "a", "extra.one": "b", "extra.two": {"from": "a", "transform": "toString"}}


def bodies_of(*records):
    return [msgspec.Raw(it if isinstance(it, bytes) else exactjson.encode(it)) for it in records]


def told(change, value):
    try:
        return exactjson.encode(change(value))
    except Exception as error:
        return type(error), str(error)


def checked(way, bodies):
    """Gives the type that the records were decoded as."""
    change, values = way.ready(bodies)
    alone = [told(lambda body: way.change(exactjson.decode(body)), each) for each in bodies]
    assert [told(change, each) for each in values] == alone
    return msgspec.Struct if isinstance(values[0], msgspec.Struct) else type(values[0])


@settings(derandomize=True, deadline=None, database=None, max_examples=400)
@given(st.sampled_from(PATHS), st.sampled_from(NAMES[:2] + NAMES[4:]), st.lists(records, min_size=1, max_size=3))
def test_any_path_in_any_records_gives_the_same_bytes_or_the_same_error(path, name, stretch):
    plan = item_plan({"price": "b", "extra.a": path}, {name or "a": "extra.a", "z.y": "extra.a.b", "z.x": "price"})
    checked(plan.normalizing, bodies_of(*stretch))
    canonical = [told(plan.to_canonical, each) for each in stretch]
    if sound := [each for each in canonical if isinstance(each, bytes)]:
        checked(plan.transforming, bodies_of(*sound))


@pytest.mark.parametrize(
    ("second", "decoded_as"),
    [
        ({"b": [1], "a": "2"}, msgspec.Struct),
        ({"a": "no number"}, msgspec.Struct),
        ({"a": 1, "b": {"c": Decimal("1E+999")}}, msgspec.Struct),
        (b'{"a": 1, "\\u0061": 2}', msgspec.Struct),
        ({"a": "1,234", DECIMAL_COMMAS: True}, dict),
        ({"a": 1, "b": "x" * 70_000}, dict),
        (b'{"a": 1, "unread": "\xff"}', msgspec.Raw),
        (b'{"a": 1, "unread": 1e99999999999999999999}', msgspec.Raw),
    ],
)
def test_records_with_the_fields_of_the_first_go_as_structs(second, decoded_as):
    assert checked(item_plan(FLAT).normalizing, bodies_of({"a": 1, "b": 2, "unread": 3}, second)) is decoded_as


def test_a_filter_a_requirement_and_an_expression_get_whole_records():
    bodies = bodies_of({"a": 1, "b": 2}, {"a": 2, "b": None})
    assert checked(item_plan(FLAT, filter="b").normalizing, bodies) is dict
    assert checked(item_plan({"price": {"expr": "a + 1"}}).normalizing, bodies) is dict
    required = {"fields": {"out": "price"}, "required": ["out"]}
    plan = compile_plan("item", {"fields": ITEM | FLAT}, required)
    assert checked(plan.transforming, bodies_of({"price": 1}, {"price": None})) is dict
