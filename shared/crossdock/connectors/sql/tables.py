"""Describes a table in terms that hold for any source."""

from crossdock.connectors.protocols import ColumnKind, Table
from crossdock.connectors.sql.catalog import describe
from crossdock.connectors.sql.session import snapshot, translated
from crossdock.connectors.sql.settings import Rows, SqlProfile

TYPES: dict[ColumnKind, tuple[str, ...]] = {
    "text": ("text", "character varying", "bpchar", "citext", "uuid"),
    "integer": ("smallint", "integer", "bigint"),
    "decimal": ("numeric", "real", "double precision"),
    "boolean": ("boolean",),
    "date": ("date",),
    "time": ("timestamp with time zone", "timestamp without time zone"),
}
KINDS = {type: kind for kind, types in TYPES.items() for type in types}

# The primary key, or else the narrowest unique index over columns that cannot be null.
KEY_COLUMNS = """
    select array_agg(attname::text order by n)
    from pg_index, unnest(indkey::int2[]) with ordinality as part(number, n), pg_attribute
    where indrelid = to_regclass($1) and indisunique and indisvalid and indpred is null and indexprs is null
      and attrelid = indrelid and attnum = number and n <= indnkeyatts
    group by indexrelid, indisprimary having bool_and(attnotnull)
    order by indisprimary desc, count(*), indexrelid limit 1"""


async def describe_table(profile: SqlProfile, name: str) -> Table:
    url = profile.url.get_secret_value()
    async with snapshot(url) as connection:
        with translated(url):
            relation = await describe(connection, Rows(table=name))
            key = await connection.fetchval(KEY_COLUMNS, relation.sql)
    return Table({column: KINDS.get(type, "other") for column, type in relation.types.items()}, key or [])
