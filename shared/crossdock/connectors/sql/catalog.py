"""What the database says about a table or a query: its columns, their types and its unique keys."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import asyncpg

from crossdock.connectors.sql.settings import Rows
from crossdock.errors import PermanentError, suggest

if TYPE_CHECKING:
    Connection: TypeAlias = asyncpg.Connection[asyncpg.Record]
else:
    Connection = asyncpg.Connection

TRAILING_SEMICOLON = re.compile(r";(?:\s|;|--[^\n']*$)*\Z", re.MULTILINE)

TYPE_NAMES = """
    select format_type(type, -1) from unnest($1::oid[]) with ordinality as given(type, n) order by n"""

VISIBLE_TABLES = """
    select case when pg_table_is_visible(c.oid) and not $1 then relname::text
                else nspname || '.' || relname end
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where relkind in ('r', 'p', 'v', 'm', 'f') and nspname not in ('pg_catalog', 'information_schema')"""

HAS_UNIQUE_INDEX = """
    select exists (
        select from pg_index i join pg_class c on c.oid = indrelid
        where indrelid = to_regclass($1) and indisunique and indisvalid
          and indpred is null and indexprs is null and (relkind = 'p' or not relhassubclass)
          and not exists (
              select from pg_attribute
              where attrelid = indrelid and attnum = any(indkey)
                and not (attnotnull and attname = any($2::text[]))))"""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@dataclass(frozen=True)
class Relation:
    title: str
    sql: str
    """What follows FROM."""
    types: dict[str, str]
    repeated: frozenset[str]
    is_table: bool

    def column(self, name: str, used_by: str) -> str:
        """The quoted name of a column that exists once."""
        if name not in self.types:
            hint = suggest(name, self.types)
            raise PermanentError(f'{self.title} has no column "{name}", which {used_by} names. {hint}')
        if name in self.repeated:
            raise PermanentError(f'{self.title} returns two columns called "{name}". Rename one with AS.')
        return quote(name)


async def describe(connection: Connection, rows: Rows, owner: str = "") -> Relation:
    if rows.table:
        title, sql = f'The table "{rows.table}"', await _find_table(connection, rows.table)
    else:
        title, sql = f"The query{owner}", f"(\n{TRAILING_SEMICOLON.sub('', rows.query or '')}\n)"
    attributes = (await connection.prepare(f"select * from {sql} as t")).get_attributes()
    types = await connection.fetch(TYPE_NAMES, [each.type.oid for each in attributes])
    names = [each.name for each in attributes]
    repeated = frozenset(name for name, count in Counter(names).items() if count > 1)
    by_name = {name: row[0] for name, row in zip(names, types, strict=True)}
    return Relation(title, sql, by_name, repeated, is_table=bool(rows.table))


async def identify(connection: Connection) -> str:
    """The same for a database's standbys. Where the server keeps its identifier to itself, the name must do."""
    name: str = await connection.fetchval("select current_database()")
    await connection.execute("savepoint identifying")
    try:
        return f"{await connection.fetchval('select system_identifier from pg_control_system()')}/{name}"
    except (asyncpg.SyntaxOrAccessError, asyncpg.FeatureNotSupportedError):
        await connection.execute("rollback to savepoint identifying")
        return name


async def is_unique(connection: Connection, relation: Relation, columns: Sequence[str]) -> bool:
    return relation.is_table and bool(await connection.fetchval(HAS_UNIQUE_INDEX, relation.sql, columns))


async def _find_table(connection: Connection, name: str) -> str:
    qualified = ".".join(map(quote, name.split(".", 1)))
    for spelling in (qualified, quote(name)):
        if await connection.fetchval("select to_regclass($1) is not null", spelling):
            return spelling
    known = [row[0] for row in await connection.fetch(VISIBLE_TABLES, "." in name)]
    raise PermanentError(f'The source has no table "{name}". {suggest(name, known)}')
