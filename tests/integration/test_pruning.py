from support.systems import eventually, goods

TIMES = """
    select table_name::text, column_name::text from information_schema.columns
    where table_schema = 'crossdock' and data_type = 'timestamp with time zone'"""


def let_pass(store, days):
    for table, column in store.rows(TIMES):
        earlier = f"{column} - interval '{days} days'"
        store.execute(f"update crossdock.{table} set {column} = {earlier} where {column} > 'epoch'")


def sizes(store):
    """Of every table, so that one which a later release adds is watched too."""
    tables = store.rows("select tablename::text from pg_tables where schemaname = 'crossdock'")
    counts = " union all ".join(f"select '{name}', count(*) from crossdock.{name}" for (name,) in tables)
    return dict(store.rows(counts))


def test_once_the_history_is_full_further_runs_grow_no_table(own, erp, drop):
    own.environment |= {"CROSSDOCK_OVERDUE_SECONDS": "1", "CROSSDOCK_AUDIT_DAYS": "40"}
    own.start_all()
    erp.stock(6)
    erp.execute("update goods set name = null where id = 6")
    job = own.job(erp.profile, {**drop, "delivery": "atomic"}, goods(table=None, query="select * from goods"))
    after = []
    for _ in range(2):
        for name in ("null", "'Mended'", "null", "'Mended'"):
            erp.execute(f"update goods set name = {name} where id = 1")
            own.run(job, "--mode", "full", status=3)
        full = sizes(own.store)
        let_pass(own.store, 41)
        eventually(lambda: not any(sizes(own.store)[it] for it in ("runs", "audit")))
        eventually(lambda: [sizes(own.store)[it] for it in ("dead_letters", "tallies", "heartbeats")] == [1, 1, 5])
        after.append(sizes(own.store))
    assert after[0] == after[1]
    assert (full["runs"], full["dead_letters"], after[1]["ledger"], after[1]["pages"]) == (4, 3, 6, 0)
    assert [letter["key"] for letter in own.letters(job)] == ["6"]
