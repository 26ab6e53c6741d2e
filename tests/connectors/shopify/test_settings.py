import json

import pytest

from support.deployment import crossdock

SHOP = {"connector": "shopify", "shop": "acme", "accessToken": "a-token", "baseUrl": "http://127.0.0.1:1"}
STOCK = {
    "entityType": "itemstock",
    "extraction": {"files": "*.csv", "key": "code"},
    "normalization": {"fields": {"itemCode": "code", "available": "n"}},
}


def validated(folder, mapping, status):
    source = (
        {"connector": "flatfile", "inputDirectory": str(folder)} if "files" in mapping.get("extraction", {}) else SHOP
    )
    job = {"source": "in", "target": "out", "mappings": ["m"]}
    document = {"profiles": {"in": source, "out": SHOP}, "mappings": {"m": mapping}, "jobs": {"j": job}}
    (folder / "c.json").write_text(json.dumps(document))
    output = crossdock("validate", folder / "c.json", status=status)
    return " ".join((output.out + output.err).split())


@pytest.mark.parametrize("mapping", [{}, {"extraction": {"cursor": None}}, STOCK])
def test_the_defaults_make_a_whole_mapping(tmp_path, mapping):
    validated(tmp_path, {"entityType": "item", **mapping}, status=0)


@pytest.mark.parametrize(
    ("mapping", "told"),
    [
        ({"entityType": "booking"}, "booking"),
        ({"extraction": {"key": "sku"}}, 'extraction.key: must be "id"'),
        ({"extraction": {"cursor": "createdAt"}}, 'must be "product.updatedAt"'),
        ({"extraction": {"since": 5}}, "since: must be a date"),
        ({"extraction": {"select": "tags }"}}, "braces"),
        ({"transformation": {"fields": {"titel": "name"}}}, 'Did you mean "title"?'),
        ({"transformation": {"fields": {"sku": None}}}, 'has no "sku"'),
        ({"execution": {"location": "Main"}}, "does not apply to products"),
        ({"execution": {"createOnly": ["prise"]}}, 'Did you mean "price"?'),
        (STOCK | {"execution": {"channels": []}}, "does not apply to inventory"),
        (STOCK | {"execution": {"only": None}}, 'must be "update"'),
        ({"writeback": {"fields": {"note": "targetId"}}}, "metafields.NAMESPACE.KEY"),
        ({"writeback": {"fields": {"metafields.erp": "targetId"}}}, "metafields.NAMESPACE.KEY"),
        ({"writeback": {"fields": {"tags": "targetId"}, "types": {"tags": "json"}}}, "is no metafield"),
    ],
)
def test_what_cannot_work_fails_validate(tmp_path, mapping, told):
    assert told in validated(tmp_path, {"entityType": "item", **mapping}, status=2)
