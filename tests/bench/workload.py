"""The job that Crossdock and its peer both do."""

GROUPS = {f"G{number}": f"Group {number}" for number in range(10)}

TABLE = """
    create table products (
        id bigint primary key, sku text not null, name text not null, description text not null,
        group_code text not null, price numeric(12, 4) not null, cost numeric(12, 4) not null,
        active char(1) not null, stock integer not null, barcode text,
        created_at timestamptz not null, updated_at timestamptz not null);
    insert into products
    select n, 'SKU-' || lpad(n::text, 8, '0'), '  Product ' || n || ' ',
           left(md5(n::text) || ' ' || md5((-n)::text) || ' ' || md5((n * 7)::text), 80),
           'G' || n % 10, (n * 7919 % 5000000) / 10000.0, (n * 104729 % 3000000) / 10000.0,
           case when n % 7 = 0 then 'N' else 'Y' end, n % 500,
           case when n % 5 > 0 then lpad((n * 31)::text, 13, '4') end,
           timestamptz '2024-01-01 00:00Z' + n * interval '7 s', timestamptz '2025-01-01 00:00Z' + n * interval '1 s'
    from generate_series(1, {rows}::bigint) as n;
    create index on products (updated_at);
    analyze products"""

CENTS = {"transform": "formatDecimal", "options": {"decimals": 2}}

MAPPING = {
    "entityType": "item",
    "extraction": {"table": "products", "key": "id", "cursor": "updated_at"},
    "normalization": {
        "fields": {
            "extra.id": "id",
            "code": "sku",
            "name": {"from": "name", "transform": "trim"},
            "description": "description",
            "groupCode": "group_code",
            "price": "price",
            "cost": "cost",
            "active": {"from": "active", "transform": "sapYesNo"},
            "stock": "stock",
            "barcode": "barcode",
            "extra.createdAt": "created_at",
            "updatedAt": "updated_at",
        }
    },
    "transformation": {
        "fields": {
            "id": "extra.id",
            "sku": "code",
            "name": "name",
            "description": "description",
            "group_name": {"from": "groupCode", "transform": "lookup", "options": {"map": GROUPS}},
            "price": {"from": "price", **CENTS},
            "cost": {"from": "cost", **CENTS},
            "active": "active",
            "stock": "stock",
            "barcode": "barcode",
            "created_at": {"from": "extra.createdAt", "transform": "dateFormat", "options": {"format": "dd.MM.yyyy"}},
            "updated_at": "updatedAt",
            "currency": {"value": "EUR"},
        }
    },
}
