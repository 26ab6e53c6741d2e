"""Reading PostgreSQL, where it does more than the others."""

import asyncio
import json
from decimal import Decimal

import pytest

from crossdock.errors import PermanentError, TransientError
from support.databases import opened, records, scan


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


@pytest.mark.parametrize("ending", ["", ";", " ;\n", " -- why", "; -- why\n", "\n-- why;\n"])
def test_a_query_may_end_as_people_end_them(erp, ending):
    assert records(erp.url, query=f"select 1 as id, ':a %s; --' as text{ending}") == [{"id": 1, "text": ":a %s; --"}]


@pytest.mark.parametrize("extraction", [{"cursor": "changed"}, {}, {"cursor": "changed", "key": ["id", "name"]}])
def test_a_scan_goes_on_from_any_position_through_ties_nulls_and_repeated_keys(erp, extraction):
    erp.execute("""create table rows as select n, nullif(n % 3, 0) as id, nullif(n % 2, 0)::text as name,
                   nullif(n % 4, 0) as changed from generate_series(1, 24) n""")
    chunks = scan(erp.url, size=1, table="rows", **extraction)
    everything = [json.loads(chunk.records[0].body) for chunk in chunks]
    assert len(everything) == 24
    for done, chunk in enumerate(chunks, 1):
        assert records(erp.url, position=chunk.position, table="rows", **extraction) == everything[done:]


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
    ("definition", "unique"),
    [
        ("id int primary key, n int", True),
        ("id int not null unique, n int", True),
        ("id int unique, n int", False),
        ("id int, n int, primary key (id, n)", False),
    ],
)
def test_keys_count_as_unique_only_where_the_table_guarantees_it(erp, definition, unique):
    async def ask():
        async with opened(erp.url, table="things") as reader:
            return reader.keys_are_unique

    erp.execute(f"create table things ({definition})")
    assert asyncio.run(ask()) is unique


@pytest.mark.parametrize(
    ("extraction", "message"),
    [
        ({"table": "Goods"}, 'no table "Goods". Did you mean "goods"?'),
        ({"table": "goods", "key": "ID"}, 'extraction.key names. Did you mean "id"?'),
        ({"table": "goods", "paths": ["nmae"]}, 'no column "nmae", which the mapping names. Did you mean "name"?'),
        ({"table": "goods", "cursor": "name"}, "neither ISO times nor numbers"),
        (
            {"table": "goods", "paths": ["c.prise"], "children": {"c": {"table": "goods", "on": {"id": "id"}}}},
            '"price"',
        ),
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


def test_a_refused_login_is_permanent_and_a_closed_port_transient(erp, closed_port):
    with pytest.raises(PermanentError, match="password authentication failed"):
        scan(erp.url.replace("@", "x@"), table="goods")
    with pytest.raises(PermanentError, match=r"channel_binding.*profile's url"):
        scan(erp.url.partition("?")[0] + "?channel_binding=require", table="goods")
    with pytest.raises(TransientError, match="cannot be reached"):
        scan(f"postgresql://a:b@127.0.0.1:{closed_port}/c", table="goods")


def test_large_records_and_large_children_come_whole_in_small_chunks(erp):
    query = "select n as id, repeat('é', case when n > 40 then n * 5000 end) as text from generate_series(1, 50) n"
    chunks = scan(erp.url, query=query, children={"same": {"query": query, "on": {"id": "id"}}})
    found = [json.loads(record.body) for chunk in chunks for record in chunk.records]
    assert [len(it["same"][0]["text"] or "") for it in found] == [n * 5000 * (n > 40) for n in range(1, 51)]
    assert all(it["text"] == it["same"][0]["text"] for it in found)
    assert max(sum(len(record.body) for record in chunk.records) for chunk in chunks) < 2 * 2**20
