"""A source that is a standby, which does not show its primary's sessions."""

import pytest

from support.clusters import Postgres
from support.databases import Postgres as Sql
from support.databases import ask
from support.systems import Database, eventually

pytestmark = pytest.mark.long


def test_a_standby_lists_the_transactions_that_are_open_on_its_primary(tmp_path_factory, certificates):
    folder = tmp_path_factory.mktemp
    with (
        Postgres(folder("primary"), certificates) as primary,
        Postgres(folder("standby"), certificates, copy_of=primary) as standby,
    ):

        def listed():
            return ask(standby.url, lambda reader: reader.scale.transactions, table="goods", cursor="changed")

        Database(primary.url).execute("create table goods (id int, changed timestamptz)")
        eventually(lambda: Database(standby.url).value("select to_regclass('goods') is not null"))
        with Sql(primary.url).holding("insert into goods values (1, now())"):
            Database(primary.url).execute("insert into goods values (2, now())")
            eventually(lambda: Database(standby.url).value("select count(*) from goods"))
            assert len(listed()) == 1
        Database(primary.url).execute("insert into goods values (3, now())")
        eventually(lambda: listed() == ())
