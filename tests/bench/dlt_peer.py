"""The workload in dlt. It runs in an environment of its own, and prints how long the pipeline took."""

import sys
import time
from datetime import UTC
from decimal import ROUND_HALF_UP, Decimal

import dlt
from dlt.sources.sql_database import sql_table
from workload import GROUPS

CENT = Decimal("0.01")


def shape(row):
    return {
        "id": row["id"],
        "sku": row["sku"],
        "name": row["name"].strip(),
        "description": row["description"],
        "group_name": GROUPS[row["group_code"]],
        "price": row["price"].quantize(CENT, ROUND_HALF_UP),
        "cost": row["cost"].quantize(CENT, ROUND_HALF_UP),
        "active": row["active"] == "Y",
        "stock": row["stock"],
        "barcode": row["barcode"],
        "created_at": row["created_at"].astimezone(UTC).strftime("%d.%m.%Y"),
        "updated_at": row["updated_at"],
        "currency": "EUR",
    }


def main(url, output, state):
    began = time.perf_counter()
    products = sql_table(url, "products", incremental=dlt.sources.incremental("updated_at")).add_map(shape)
    products.apply_hints(columns={"active": {"data_type": "bool"}, "created_at": {"data_type": "text"}})
    pipeline = dlt.pipeline("bench", pipelines_dir=state, destination=dlt.destinations.filesystem(output))
    pipeline.run(products, loader_file_format="csv")
    print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
