"""The fields that a payload may have, and the inputs of Shopify's mutations that they become."""

from collections.abc import Collection
from decimal import Decimal
from typing import Any

from crossdock.connectors.records import to_json
from crossdock.connectors.shopify.failures import Json
from crossdock.errors import PermanentError, suggest

PRODUCT = ("title", "descriptionHtml", "vendor", "productType", "status", "tags")
VARIANT = ("price", "compareAtPrice", "barcode", "taxable", "inventoryPolicy")
INVENTORY_ITEM = ("sku", "tracked", "cost", "requiresShipping", "countryCodeOfOrigin", "harmonizedSystemCode")
FIELDS = {
    "products": (*PRODUCT, *VARIANT, *INVENTORY_ITEM, "weight"),
    "inventory": ("sku", "quantity", "location"),
}
LARGEST_QUANTITY = 1_000_000_000


def not_taken(name: str, known: Collection[str]) -> str | None:
    return None if name in known else f'Shopify takes no field "{name}" here. {suggest(name, known)}'


def check_fields(payload: Json, resource: str) -> None:
    if flaw := next(filter(None, (not_taken(name, FIELDS[resource]) for name in payload)), None):
        raise PermanentError(flaw)


def sku_in(payload: Json) -> str:
    if not (sku := as_text(payload.get("sku")) or "").strip():
        raise PermanentError("The payload has no sku, by which Shopify's variant is found. Give the record a code.")
    return sku.strip()


def product_input(payload: Json) -> Json:
    fields = {name: _value(payload[name]) for name in PRODUCT if name in payload}
    return fields | ({"tags": as_tags(payload["tags"])} if "tags" in payload else {})


def variant_input(payload: Json) -> Json:
    item = {name: _value(payload[name]) for name in INVENTORY_ITEM if name in payload}
    item |= {"sku": sku_in(payload)} if "sku" in payload else {}
    item |= {"measurement": {"weight": payload["weight"]}} if payload.get("weight") else {}
    fields = {name: _value(payload[name]) for name in VARIANT if name in payload}
    return fields | ({"inventoryItem": item} if item else {})


def quantity_in(payload: Json) -> int:
    quantity = payload.get("quantity")
    is_number = isinstance(quantity, int | Decimal) and not isinstance(quantity, bool)
    if quantity is None or not is_number or abs(quantity) > LARGEST_QUANTITY or quantity != int(quantity):
        raise PermanentError(
            f"quantity: Shopify takes a whole number up to {LARGEST_QUANTITY:,}, and this is "
            f"{as_text(quantity) or 'null'}. Round it in the transformation, or correct it at the source."
        )
    return int(quantity)


def as_tags(value: Any) -> list[str]:
    texts = map(as_text, value if isinstance(value, list) else [value])
    return [text for text in texts if text and text.strip()]


def as_text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return to_json(value).decode()


def _value(value: Any) -> Any:
    """Shopify takes amounts as text, and no number where it expects text."""
    return value if isinstance(value, bool) else as_text(value)
