import pytest

from connectors.shopify.calls import write_back
from crossdock.errors import PermanentError, TransientError


def test_tags_are_added_and_metafields_are_set(shopify):
    order = shopify.add_order(("A", 1, 1), tags=["gift"])
    write_back(
        shopify, order["id"], {"tags": ["booked, gift", 42, None], "metafields": {"erp": {"doc": 42, "none": None}}}
    )
    assert (order["tags"], order["metafields"]) == (["42", "booked", "gift"], {"erp.doc": "42"})


@pytest.mark.parametrize("fields", [{"tags": "booked in SAP"}, {"metafields": {"erp": {"state": "booked in SAP"}}}])
def test_a_value_that_is_stored_otherwise_fails_with_both(shopify, fields):
    shopify.rewrite = lambda fields: fields | ({"tags": ["booked"]} if "tags" in fields else {"value": "booked"})
    with pytest.raises(PermanentError, match='sent as "booked in SAP" and is "booked"'):
        write_back(shopify, shopify.add_order(("A", 1, 1))["id"], fields)


def test_a_variants_tags_go_to_its_product(shopify):
    product = shopify.add_product("Shirt", "S", "M")
    write_back(shopify, shopify.variant("M")["id"], {"tags": "in-erp"})
    assert product["tags"] == ["in-erp"]


def test_a_metafield_that_is_defined_as_a_number_needs_its_type_and_until_then_no_tag_is_added(shopify):
    order, fields = shopify.add_order(("A", 1, 1)), {"tags": "booked", "metafields": {"erp": {"doc": 42}}}
    shopify.metafield_types["erp.doc"] = "number_integer"
    with pytest.raises(PermanentError, match="definition"):
        write_back(shopify, order["id"], fields)
    assert order["tags"] == []
    write_back(shopify, order["id"], fields, types={"metafields.erp.doc": "number_integer"})
    assert order["metafields"] == {"erp.doc": "42"}


def test_a_writeback_whose_answer_is_lost_is_simply_tried_again(shopify):
    shopify.lose_answer()
    with pytest.raises(TransientError):
        write_back(shopify, shopify.add_customer()["id"], {"tags": "in-erp"})
