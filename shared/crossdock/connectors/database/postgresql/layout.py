"""Matches a mapping's extraction to the database, and refuses what is not there."""

from dataclasses import dataclass

from crossdock import exactjson
from crossdock.connectors.database.columns import child_paths, own_paths
from crossdock.connectors.database.failures import unfit_cursor
from crossdock.connectors.database.postgresql.catalog import Connection, Relation, describe, identify, is_unique
from crossdock.connectors.database.postgresql.statements import Selection, Term, children_sql, term
from crossdock.connectors.database.settings import SqlExtraction
from crossdock.connectors.reading import SourcePaths
from crossdock.connectors.scale import Kind, Scale, kind_of

TYPES: dict[Kind, tuple[str, ...]] = {
    "instant": ("timestamp with time zone",),
    "local": ("timestamp without time zone",),
    "date": ("date",),
    "number": ("numeric", "bigint", "integer", "smallint", "double precision", "real"),
}
TEXT_TYPES = ("text", "character varying", "bpchar")
CLOCKS = {"instant": "now()", "local": "localtimestamp", "date": "localtimestamp", "number": "null"}


@dataclass(frozen=True)
class Children:
    label: bytes
    """What goes before the list in the record's JSON."""
    sql: str
    links: range
    """Which of the selection's links it takes."""


@dataclass(frozen=True)
class Layout:
    selection: Selection
    children: list[Children]
    scale: Scale | None


async def find_layout(connection: Connection, extraction: SqlExtraction, paths: SourcePaths) -> Layout:
    relation = await describe(connection, extraction)
    keys = [term(relation, name, "extraction.key") for name in extraction.key]
    relation.columns.mapped(own_paths(paths, extraction.children))
    links: list[Term] = []
    children = []
    for name, child in extraction.children.items():
        rows = await describe(connection, child, f' of the child "{name}"')
        rows.columns.mapped(child_paths(paths, name))
        own = [term(relation, column, f"extraction.children.{name}.on") for column in child.on.values()]
        label = b"," + exactjson.encode(name) + b":"
        children.append(Children(label, children_sql(rows, name, child, own), range(len(links), len(links + own))))
        links += own
    cursor, scale = await _find_cursor(connection, relation, extraction.cursor)
    unique = await is_unique(connection, relation, extraction.key)
    return Layout(Selection(relation, cursor, keys, links, unique), children, scale)


async def _find_cursor(
    connection: Connection, relation: Relation, name: str | None
) -> tuple[Term | None, Scale | None]:
    if name is None:
        return None, None
    cursor = term(relation, name, "extraction.cursor")
    kind = next((kind for kind, types in TYPES.items() if cursor.type in types), None)
    if cursor.type in TEXT_TYPES:
        # As text, "10" would sort before "9".
        text = f"nullif(trim({cursor.sql}), '')"
        sample = await connection.fetchval(f"select {text} from {relation.sql} as t where {text} is not null limit 1")
        if sample is None:
            return Term("null::numeric", "numeric"), None
        if kind := kind_of(sample):
            cursor = Term(f"{text}::{TYPES[kind][0]}", TYPES[kind][0])
    if kind is None:
        raise unfit_cursor(relation.columns.named(name, "extraction.cursor"))
    return cursor, Scale(kind, await connection.fetchval(f"select {CLOCKS[kind]}::text"), await identify(connection))
