"""Reading PostgreSQL, where it does more than the others."""

import json
from decimal import Decimal

import pytest

from crossdock.errors import PermanentError
from support.databases import records, scan


def test_every_column_type_has_a_sensible_value(erp):
    query = """select 1 as id, 'NaN'::numeric as nan, '-infinity'::float8 as low, 0.1::float8 as tenth,
        '00000000-0000-0000-0000-000000000001'::uuid as uuid, 'ab'::bytea as bytes, interval '1 month 2 s' as span,
        array[[1, 2], [3, null]] as grid, '{"a": 0.10}'::jsonb as object, int4range(1, 5) as range,
        date '0044-03-15 BC' as ides, 'infinity'::timestamp as never"""
    assert list(records(erp.url, query=query)[0].values()) == [
        1,
        "NaN",
        "-Infinity",
        Decimal("0.1"),
        "00000000-0000-0000-0000-000000000001",
        "\\x6162",
        "P1MT2S",
        [[1, 2], [3, None]],
        {"a": Decimal("0.10")},
        "[1,5)",
        "0044-03-15 BC",
        "infinity",
    ]


def test_awkward_names_are_names_like_any_other(erp):
    erp.execute("""create schema "My Erp";
        create table "My Erp"."order" ("order" int, "Unit Price" int, "a""; --" int, t int, body int, "x.y" int);
        insert into "My Erp"."order" values (1, 2, 3, 4, 5, 6)""")
    extraction = {"table": "My Erp.order", "key": ["order", 'a"; --'], "cursor": "Unit Price"}
    children = {"t": {"table": "My Erp.order", "on": {"t": "t"}, "orderBy": "Unit Price desc, order"}}
    [[record]] = [it.records for it in scan(erp.url, ["x.y", "t.body"], children=children, **extraction)]
    assert (record.key, record.cursor, json.loads(record.body)["t"][0]["x.y"]) == ('["1","3"]', "2", 6)


def test_children_join_on_several_columns_of_other_types(erp):
    erp.execute("""create table heads as select * from (values (1, 'a'::char(3)), (2, 'b'), (3, null)) t(id, kind);
                   create table lines as
                   select * from (values (1.0, 'a', 2), (1, 'a', 1), (1, 'b', 9)) t(head, kind, n)""")
    children = {"lines": {"table": "lines", "on": {"head": "id", "kind": "kind"}, "orderBy": ["n"]}}
    found = records(erp.url, table="heads", children=children)
    assert [[line["n"] for line in each["lines"]] for each in found] == [[1, 2], [], []]


def test_children_count_toward_the_size_limit(erp):
    children = {
        "lines": {"query": "select 1 as id, repeat('x', 3000000) from generate_series(1, 2)", "on": {"id": "id"}}
    }
    [chunk] = scan(erp.url, query="select generate_series(1, 2) as id", children=children)
    assert ["4 MiB" in (record.error or "") for record in chunk.records] == [True, False]


@pytest.mark.parametrize(
    ("extraction", "message"),
    [
        ({"table": "Goods"}, 'no table "Goods". Did you mean "goods"?'),
        ({"query": "selec 1"}, "syntax error"),
        ({"query": "select * from goods a, goods b"}, 'two columns called "id"'),
        ({"query": "select 1 / (id - 1) as id from goods"}, "division by zero"),
        ({"query": "select * from goods; drop table goods"}, "refused the query"),
        ({"query": "select id from goods for update"}, "read-only"),
    ],
)
def test_a_wrong_extraction_is_refused_with_its_cause(erp, extraction, message):
    erp.stock(1)
    with pytest.raises(PermanentError) as refusal:
        scan(erp.url, **extraction)
    assert message in str(refusal.value)


def test_an_option_that_the_driver_lacks_is_blamed_on_the_url(erp):
    with pytest.raises(PermanentError, match=r"channel_binding.*profile's url"):
        scan(erp.url.partition("?")[0] + "?channel_binding=require", table="goods")
