"""Checks an output against what SQL makes of the source, whatever its order and its spelling of values."""

import asyncio
import csv

import asyncpg
from lxml import etree

from bench.workload import PRODUCTS


def check_table(erp, target, table):
    assert target.rows(_digest(PRODUCTS, table)) == _expected(erp, PRODUCTS), f"{table} differs from the source"


def check_csv(erp, files, shape=PRODUCTS):
    """Removes the files, so that the next check sees only new ones."""
    files = list(files)
    assert files, "no file was written"
    found, expected = asyncio.run(_csv_digest(erp.url, files, shape)), _expected(erp, shape)
    assert found == expected, f"{files[0]} differs from the source: rows and digest are {found}, not {expected}"
    for path in files:
        path.unlink()


def check_xml(erp, folder):
    [path] = folder.glob("*.xml")
    with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, PRODUCTS.columns)
        writer.writeheader()
        for _, item in etree.iterparse(path, tag="item"):
            writer.writerow({field.tag: field.text for field in item})
            item.clear()
    path.unlink()
    check_csv(erp, folder.glob("*.csv"))


def _expected(erp, shape):
    return erp.rows(_digest(shape, f"({shape.query}) shaped"))


def _digest(shape, table):
    values = ", ".join(_value(name, kind) for name, kind in shape.columns.items())
    return f"select count(*), sum(hashtextextended(row({values})::text, 0)) from {table}"


def _value(name, kind):
    value = f"""nullif("{name}"::text, '')::{kind}"""
    return f"trim_scale({value})" if kind == "numeric" else value


async def _csv_digest(url, files, shape):
    with files[0].open(newline="", encoding="utf-8") as file:
        columns = ", ".join(f'"{name}" text' for name in next(csv.reader(file)))
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(f"create temporary table written ({columns})")
        for path in files:
            await connection.copy_to_table("written", source=path, format="csv", header=True)
        return [tuple(await connection.fetchrow(_digest(shape, "written")))]
    finally:
        await connection.close()
