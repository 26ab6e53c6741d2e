"""Sends many rows of values in few statements."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from crossdock import limits
from crossdock.connectors.database.alchemy.dialects.base import Dialect
from crossdock.connectors.database.columns import Column

# SQL Server inserts at most 1,000 rows from VALUES, and every server plans a longer list slowly.
ROWS_PER_STATEMENT = 500


def spelled(dialect: Dialect, values: Iterable[Any], columns: Sequence[Column]) -> str:
    return ", ".join(map(dialect.literal, values, columns))


def stretches(rows: list[str]) -> Iterator[list[str]]:
    least = limits.BATCH_BYTES // ROWS_PER_STATEMENT
    return (rows[part] for part in limits.batches([max(len(row), least) for row in rows]))


def given(dialect: Dialect, rows: Iterable[tuple[int, Iterable[Any]]], columns: Sequence[Column]) -> Iterator[str]:
    """Tables called p, with each row's number in n and its values in c0, c1…"""
    names = ["n", *(f"c{at}" for at in range(len(columns)))]
    literals = [f"{n}, {spelled(dialect, values, columns)}" for n, values in rows]
    return (dialect.given(stretch, names) for stretch in stretches(literals))


def picking(dialect: Dialect, columns: Sequence[Column]) -> str:
    return " and ".join(dialect.equals(column, f"p.c{at}") for at, column in enumerate(columns))


def selecting(dialect: Dialect, columns: Sequence[Column]) -> str:
    return ", ".join(f"{dialect.selected(column)} as v{at}" for at, column in enumerate(columns))
