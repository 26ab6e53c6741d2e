"""The campaign's jobs: a source table each, and every kind of target."""

TIMEOUT = 1.5
LOOKBACK = 15
LONGEST_NAME = 60

# Of each thousand records. Most go to the fast targets.
SHARES = {
    "csv": 300,
    "shared-1": 140,
    "shared-2": 140,
    "xml": 150,
    "atomic": 150,
    "table": 90,
    "find": 12,
    "idempotent": 12,
    "blind": 6,
}
JOBS = list(SHARES)
FILES = {
    "csv": ("csv", {"filenamePattern": "goods"}),
    "shared-1": ("shared", {"filenamePattern": "goods"}),
    "shared-2": ("shared", {"filenamePattern": "goods"}),
    "xml": ("xml", {"filenamePattern": "goods", "format": "xml"}),
    "atomic": ("atomic", {"delivery": "atomic", "manifest": True}),
}
APIS = {
    "find": {"find": "GET /find?sku={sku}", "foundId": "0.id"},
    "idempotent": {"idempotent": True},
    "blind": {},
}

# No unique index on sku: the table must not refuse a second row that Crossdock should never have sent.
SHOP = """
    create table wares (
        id bigserial primary key, job text, sku text, title text check (title not like 'refused%'), price numeric);
    create index on wares (sku);
    create table journal (number bigserial, action text, id bigint, sku text, title text, price text);
    create function note() returns trigger language plpgsql as $$ begin
        insert into journal (action, id, sku, title, price)
        values (case tg_op when 'INSERT' then 'create' else 'update' end, new.id, new.sku, new.title, new.price);
        return null;
    end $$;
    create trigger note after insert or update on wares for each row execute function note()"""


def table_of(job):
    return f"goods_{job.replace('-', '_')}"


def configuration(erp_url, shop_url, portal_url, files):
    targets = {
        job: {"connector": "flatfile", "outputDirectory": str(files / folder), **keys}
        for job, (folder, keys) in FILES.items()
    }
    targets["table"] = {"connector": "sql", "url": shop_url}
    for job in APIS:
        targets[job] = {"connector": "rest", "baseUrl": portal_url, "timeout": TIMEOUT, "maxConcurrent": 4}
    settings = {"source": "erp", "batchSize": 400, "retry": {"delays": [0.2, 0.5, 1]}}
    return {
        "profiles": {"erp": {"connector": "sql", "url": erp_url}, **targets},
        "mappings": {job: _mapping(job) for job in JOBS},
        "jobs": {job: {"target": job, "mappings": [job], **settings} for job in JOBS},
    }


def _mapping(job):
    rows = {"query": f"select * from {table_of(job)}"} if job == "shared-2" else {"table": table_of(job)}
    title = {"from": "name", "maxLength": LONGEST_NAME}
    mapping = {
        "entityType": "item",
        "extraction": {**rows, "key": "id", "cursor": "changed", "lookback": LOOKBACK},
        "normalization": {"fields": {"code": "id", "name": "name", "price": "price"}},
        "transformation": {"fields": {"job": {"value": job}, "sku": "code", "title": title, "price": "price"}},
    }
    if job in APIS:
        mapping["execution"] = {"create": f"POST /{job}", "update": f"PUT /{job}/{{targetId}}", **APIS[job]}
    if job == "table":
        mapping["execution"] = {"table": "wares", "match": "sku"}
        mapping["writeback"] = {"fields": {"ware_id": "targetId"}}
    return mapping
