"""Orders with four lines on average, read from two tables, and priced by expressions."""

from bench.workload import CENTS, Shape

TABLES = """
    create table orders (
        id bigint primary key, first_name text not null, last_name text not null, country text not null,
        shipping numeric(12, 2) not null, ordered date not null, updated_at timestamptz not null);
    create table order_lines (
        order_id bigint, position integer, sku text not null, quantity integer not null,
        price numeric(12, 4) not null, discount numeric(4, 1) not null, primary key (order_id, position));
    insert into orders
    select n, 'First' || n % 97, 'Last' || n, (array['de', 'fr', 'us'])[n % 3 + 1], n % 4 * 2.45,
           date '2024-01-01' + n % 365, timestamptz '2025-01-01 00:00Z' + n * interval '1 s'
    from generate_series(1, {rows}) as n;
    insert into order_lines
    select id, n, 'SKU-' || (id * 31 + n) % 9973, (id + n) % 9 + 1, (id * n * 7919 % 2000000) / 10000.0, id % 5 * 2.5
    from orders, generate_series(1, id % 7 + 1) as n;
    create index on orders (updated_at)"""

MAPPING = {
    "entityType": "salesorder",
    "extraction": {
        "table": "orders",
        "key": "id",
        "cursor": "updated_at",
        "children": {"rows": {"table": "order_lines", "on": {"order_id": "id"}, "orderBy": "position"}},
    },
    "normalization": {
        "fields": {
            "number": "id",
            "date": "ordered",
            "shipping": "shipping",
            "shippingAddress.name": {"expr": "first_name ~ ' ' ~ last_name"},
            "shippingAddress.country": {"from": "country", "transform": "upper"},
            "lines": {
                "from": "rows",
                "fields": {
                    "itemCode": "sku",
                    "quantity": "quantity",
                    "unitPrice": "price",
                    "total": {"expr": "quantity * price * (1 - discount / 100)", **CENTS},
                },
            },
        }
    },
    "transformation": {
        "fields": {
            "number": "number",
            "date": "date",
            "buyer": "shippingAddress.name",
            "zone": [{"when": "shippingAddress.country == 'US'", "value": "overseas"}, {"value": "europe"}],
            "total": {"expr": "(lines | sum(attribute='total')) + shipping", **CENTS},
            "lines": {
                "from": "lines",
                "fields": {
                    "position": {"expr": "index + 1"},
                    "sku": "itemCode",
                    "quantity": "quantity",
                    "total": "total",
                },
            },
        }
    },
    "execution": {"rowPer": "lines"},
}

LINES = Shape(
    {
        "number": "bigint",
        "date": "date",
        "buyer": "text",
        "zone": "text",
        "total": "numeric",
        "lines.position": "integer",
        "lines.sku": "text",
        "lines.quantity": "numeric",
        "lines.total": "numeric",
    },
    """select id as number, ordered as date, first_name || ' ' || last_name as buyer,
              case country when 'us' then 'overseas' else 'europe' end as zone,
              sum(net) over (partition by id) + shipping as total,
              position as "lines.position", sku as "lines.sku", quantity as "lines.quantity", net as "lines.total"
       from orders join order_lines on order_id = id, round(quantity * price * (1 - discount / 100), 2) as net""",
)
