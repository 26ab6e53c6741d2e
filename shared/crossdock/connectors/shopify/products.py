"""Finds, creates and updates products, one SKU to a call."""

from collections.abc import Sequence
from decimal import Decimal

from crossdock.connectors.shopify import payloads
from crossdock.connectors.shopify.admin import AT_ONCE, MIDWAY, Admin
from crossdock.connectors.shopify.failures import Json, NoResultError, RefusedWriteError
from crossdock.connectors.shopify.ids import global_id
from crossdock.connectors.shopify.settings import ShopifyExecution
from crossdock.connectors.shopify.variants import Variants, handle_for, has_sku, is_another
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import CrossdockError, GoneError, InDoubtError, PermanentError, ThrottledError

VARIANT = f"id sku price product {{ id {' '.join(payloads.PRODUCT)} variants(first: 2) {{ nodes {{ id }} }} }}"
CREATE = """mutation Create($by: ProductSetIdentifiers, $input: ProductSetInput!) {
  productSet(identifier: $by, input: $input, synchronous: true) {
    product { id variants(first: 1) { nodes { id sku } } } userErrors { field message code } } }"""
UPDATE_VARIANT = """mutation UpdateVariant($product: ID!, $variants: [ProductVariantsBulkInput!]!) {
  productVariantsBulkUpdate(productId: $product, variants: $variants) { userErrors { field message code } } }"""
UPDATE_PRODUCT = """mutation UpdateProduct($product: ProductUpdateInput!) {
  productUpdate(product: $product) { userErrors { field message } } }"""
SET_PRODUCT = """mutation SetProduct($by: ProductSetIdentifiers, $input: ProductSetInput!) {
  productSet(identifier: $by, input: $input, synchronous: true) { userErrors { field message code } } }"""

ONLY_OPTION = {"name": "Title", "values": [{"name": "Default Title"}]}
ONLY_VALUE = {"optionName": "Title", "name": "Default Title"}
MISSING = {"PRODUCT_DOES_NOT_EXIST", "PRODUCT_VARIANT_DOES_NOT_EXIST"}
MOST_HANDLES = 10


class ProductSink:
    batch_size, can_find, is_idempotent = 1, True, False

    def __init__(self, admin: Admin, execution: ShopifyExecution) -> None:
        self._admin, self._create_only, self._variants = admin, execution.create_only, Variants(admin, VARIANT)
        self._just_found: dict[str, Json] = {}
        self.timeout = admin.client.timeout

    async def find(self, records: Sequence[Outgoing]) -> list[list[Held]]:
        [record] = records
        [hits] = await self._variants.by_skus([payloads.sku_in(record.payload)], AT_ONCE)
        if len(hits) == 1:
            self._just_found[hits[0]["id"]] = hits[0]
        return [[_held(each) for each in hits]]

    async def create(self, records: Sequence[Outgoing]) -> list[Held]:
        """productSet replaces the variants of a product that has the handle, so it gets only one that is free."""
        [record] = records
        payloads.check_fields(record.payload, "products")
        sku = payloads.sku_in(record.payload)
        for attempt in range(MOST_HANDLES):
            handle = handle_for(sku, attempt)
            if not (holder := await self._variants.by_handle(handle, MIDWAY if attempt else AT_ONCE)):
                return [await self._make(handle, record.payload)]
            if has_sku(holder, sku):
                return [await self._change(holder, record.payload)]
        raise PermanentError("Other products have every handle for this SKU. Create the product by hand, and replay.")

    async def update(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        payloads.check_fields(record.payload, "products")
        id = global_id("ProductVariant", record.target_id or "")
        variant = id and (self._just_found.pop(id, None) or (await self._variants.by_ids([id], AT_ONCE))[0])
        if not variant and not (variant := await self._variants.by_key(id, record)):
            raise GoneError(f"Shopify no longer has the variant {record.target_id}.")
        if is_another(variant, record):
            raise GoneError(f"The variant {id} has been given another SKU, and is no longer this record's.")
        if "sku" in record.payload and not has_sku(variant, sku := payloads.sku_in(record.payload)):
            [others] = await self._variants.by_skus([sku], MIDWAY)
            if others:
                raise GoneError(f"The SKU now belongs to another variant than {id}.")
        return [await self._change(variant, record.payload)]

    async def _make(self, handle: str, payload: Json) -> Held:
        given = {"tracked": True} | {name: value for name, value in payload.items() if value is not None}
        if not given.get("title"):
            raise PermanentError("Shopify has no variant with this SKU, and a new product needs a title. Map one.")
        status = given.get("status", "ACTIVE")
        status = "DRAFT" if "price" not in given and status != "ARCHIVED" else status
        variant = payloads.variant_input(given) | {"optionValues": [ONLY_VALUE]}
        own = {"handle": handle, "status": status, "productOptions": [ONLY_OPTION], "variants": [variant]}
        made = await self._admin.change(
            CREATE, {"by": {"handle": handle}, "input": payloads.product_input(given) | own}
        )
        if not (product := made.get("product")):
            raise InDoubtError("Shopify answered a create with neither a product nor an error.")
        return _held(product["variants"]["nodes"][0] | {"product": product})

    async def _change(self, variant: Json, payload: Json) -> Held:
        """The variant goes first, so that a product is not put on sale at its old price."""
        left_out = {*self._create_only, *(["sku"] if has_sku(variant, payload.get("sku") or "") else [])}
        payload = {name: value for name, value in payload.items() if name not in left_out}
        own, shared = payloads.variant_input(payload), _product_changes(variant, payload)
        if own:
            await update_variant(self._admin, variant, own)
        try:
            if shared:
                await self._update_product(variant["product"]["id"], shared)
        except CrossdockError as error:
            if not own or isinstance(error, ThrottledError | InDoubtError):
                raise
            raise InDoubtError(f"The variant was updated, and its product was not. {error}") from None
        return _held(variant | {"sku": own.get("inventoryItem", {}).get("sku", variant["sku"])})

    async def _update_product(self, id: str, fields: Json) -> None:
        try:
            await self._admin.change(UPDATE_PRODUCT, {"product": {"id": id, **fields}}, optional=["productUpdate"])
        except NoResultError:  # With no list of variants in its input, productSet leaves them alone.
            await self._admin.change(SET_PRODUCT, {"by": {"id": id}, "input": fields})


async def update_variant(admin: Admin, variant: Json, fields: Json) -> None:
    variables = {"product": variant["product"]["id"], "variants": [{"id": variant["id"], **fields}]}
    try:
        await admin.change(UPDATE_VARIANT, variables)
    except RefusedWriteError as refusal:
        if refusal.codes & MISSING:
            raise GoneError(f"Shopify no longer has the variant {variant['id']}.") from None
        raise


def _product_changes(variant: Json, payload: Json) -> Json:
    """One of several variants does not speak for its product."""
    product = variant["product"]
    if len(product["variants"]["nodes"]) > 1:
        return {}
    changes = {name: value for name, value in payloads.product_input(payload).items() if value != product[name]}
    is_priced = payload.get("price") is not None or Decimal(variant["price"]) > 0
    if changes.get("status") in ("ACTIVE", "UNLISTED") and not is_priced:
        del changes["status"]
    return changes


def _held(variant: Json) -> Held:
    return Held(
        variant["id"], {"id": variant["id"], "sku": variant["sku"], "product": {"id": variant["product"]["id"]}}
    )
