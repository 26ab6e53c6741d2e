"""Matches a mapping's extraction to the database, and refuses what is not there."""

from dataclasses import dataclass
from itertools import accumulate

from crossdock import exactjson
from crossdock.connectors.reading import SourcePaths
from crossdock.connectors.scale import Kind, Scale, kind_of
from crossdock.connectors.sql.catalog import Connection, Relation, describe, identify, is_unique
from crossdock.connectors.sql.settings import SqlExtraction
from crossdock.connectors.sql.statements import Selection, Term, children_sql, term
from crossdock.errors import PermanentError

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
    _check_paths(relation, frozenset(path for path in paths if path[0] not in extraction.children))
    links: list[Term] = []
    children = []
    for name, child in extraction.children.items():
        rows = await describe(connection, child, f' of the child "{name}"')
        _check_paths(rows, frozenset(path[1:] for path in paths if path[0] == name and path[1:]))
        own = [term(relation, column, f"extraction.children.{name}.on") for column in child.on.values()]
        label = b"," + exactjson.encode(name) + b":"
        children.append(Children(label, children_sql(rows, name, child, own), range(len(links), len(links + own))))
        links += own
    cursor, scale = await _find_cursor(connection, relation, extraction.cursor)
    unique = await is_unique(connection, relation, extraction.key)
    return Layout(Selection(relation, cursor, keys, links, unique), children, scale)


def _check_paths(relation: Relation, paths: SourcePaths) -> None:
    for path in sorted(paths):
        spellings = accumulate(path, lambda head, part: f"{head}.{part}")
        relation.column(next((each for each in spellings if each in relation.types), path[0]), "the mapping")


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
        raise PermanentError(
            f'The cursor column "{name}" is of type {cursor.type}, and holds neither ISO times nor numbers. '
            'Choose another column, or convert it in a "query".'
        )
    return cursor, Scale(kind, await connection.fetchval(f"select {CLOCKS[kind]}::text"), await identify(connection))
