"""Turns a payload into what WooCommerce takes, and notices what it would drop in silence."""

from decimal import Decimal

from crossdock.connectors.woocommerce.catalog import Ware
from crossdock.connectors.woocommerce.lists import Record
from crossdock.errors import PermanentError

# It takes these only as text, and passes over a null: empty text clears them.
TEXTS = ("name", "sku", "global_unique_id", "description", "short_description", "regular_price", "sale_price", "weight")
PRICES = ("regular_price", "sale_price")
NOT_OF_A_VARIATION = ("name", "type")


def for_create(payload: Record) -> Record:
    entry = _with_texts(payload)
    return entry if entry.get("regular_price") else {"status": "draft", **entry}


def for_update(payload: Record, ware: Ware) -> Record:
    entry = _with_texts(payload) | {"id": ware.id}
    if not ware.has_own_price and any(map(entry.get, PRICES)):
        raise PermanentError(
            f'The SKU "{ware.sku}" is that of a variable or grouped product (id {ware.id}), which has no price of '
            'its own. Give the SKU to a variation, or leave "regular_price" out for it.'
        )
    if not ware.parent:
        return entry
    if entry.get("status") == "draft":  # That is how the shop's own editor disables a variation.
        entry["status"] = "private"
    return {name: value for name, value in entry.items() if name not in NOT_OF_A_VARIATION}


def ignored_stock(payload: Record, held: Record) -> PermanentError | None:
    sent = payload.get("stock_quantity")
    kept = held.get("stock_quantity", sent)
    if sent is None:
        return None
    if held.get("manage_stock") in (False, "parent") or kept is None:
        return PermanentError(
            'WooCommerce has ignored the stock. Turn on "Enable stock management" in WooCommerce > Settings > '
            "Products > Inventory, and replay. A grouped or external product can have no stock."
        )
    if _number(kept) != _number(sent):
        return PermanentError(
            f"WooCommerce has a stock of {kept} after {sent} was sent. Check that stock management is on in "
            "WooCommerce > Settings > Products > Inventory, and that the quantity is a whole number."
        )
    return None


def _with_texts(payload: Record) -> Record:
    return {name: _text(value) if name in TEXTS else value for name, value in payload.items()}


def _text(value: object) -> object:
    if type(value) in (int, Decimal):
        return format(Decimal(str(value)), "f")
    return "" if value is None else value


def _number(value: object) -> object:
    try:
        return Decimal(str(value))
    except ArithmeticError:
        return value
