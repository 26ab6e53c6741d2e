"""Resolves mutations, each with the traps of the real one."""

from decimal import Decimal

from graphql import GraphQLError

from standins.shopify.queries import Queries
from standins.shopify.schema import argument


def refused(code, message, *field):
    return {"userErrors": [{"code": code, "message": message, "field": list(map(str, field)) or None}]}


def done(**payload):
    return {"userErrors": [], **payload}


def product_fault(fields):
    if "title" in fields and not (fields["title"] or "").strip():
        return refused("INVALID_PRODUCT", "Title can't be blank", "title")
    return None


def variant_fault(variants):
    if any(Decimal(each.get("price") or 0) < 0 for each in variants):
        return refused("INVALID_INPUT", "Price must be greater than or equal to 0", "variants", 0, "price")
    return None


class Mutations:
    def __init__(self, shop):
        self.shop, self.answers = shop, {}

    def root(self):
        return {
            "productSet": self.set_product,
            "productUpdate": self.update_product,
            "productVariantsBulkUpdate": self.update_variants,
            "inventorySetQuantities": self.idempotent(self.set_quantities),
            "inventoryActivate": self.idempotent(self.activate),
            "tagsAdd": self.add_tags,
            "metafieldsSet": self.set_metafields,
        }

    def set_product(self, _, input, identifier=None, synchronous=True):
        """The variants that the list leaves out are deleted."""
        shop = self.shop
        shop.need("write_products")
        if fault := product_fault(input) or variant_fault(input.get("variants", ())):
            return fault
        known = (it for it in shop.products.values() if identifier and identifier.items() <= it.items())
        product = next(known, None) or shop.add_product(input["title"])
        shop.touch(product, **{name: it for name, it in input.items() if name not in ("variants", "productOptions")})
        if "variants" in input:
            while product["variants"]:
                del shop.variants[product["variants"].pop()["id"]]
            for each in input["variants"]:
                self.write_variant(shop.add_variant(product, tracked=False, price="0.00"), each)
        return done(product=Queries(shop).product(product))

    def update_product(self, _, product):
        self.shop.need("write_products")
        if product["id"] not in self.shop.products:
            return refused(None, "Product does not exist", "id")
        return product_fault(product) or self.shop.touch(self.shop.products[product["id"]], **product) or done()

    def update_variants(self, _, productId, variants, **options):
        self.shop.need("write_products")
        if any(self.shop.variants.get(each["id"], {}).get("productId") != productId for each in variants):
            return refused("PRODUCT_VARIANT_DOES_NOT_EXIST", "Product variant does not exist", "variants", 0, "id")
        if fault := variant_fault(variants):
            return fault
        for each in variants:
            self.write_variant(self.shop.variants[each["id"]], each)
        self.shop.touch(self.shop.products[productId])
        return done()

    def write_variant(self, variant, fields):
        item = dict(fields.get("inventoryItem", {}))
        variant |= {name: value for name, value in fields.items() if name != "inventoryItem"}
        variant["sku"] = item.pop("sku", variant["sku"])
        variant["inventoryItem"] |= item

    def idempotent(self, resolve):
        """The schema does not show that the directive is required. A known key gets its first answer again."""

        def once(info, **arguments):
            self.shop.need("write_inventory")
            directives = [each for each in info.field_nodes[0].directives or () if each.name.value == "idempotent"]
            if not directives:
                raise GraphQLError("The @idempotent directive is required for this mutation.")
            key = argument(directives[0], "key", info.context)
            if key not in self.answers:
                self.answers[key] = arguments, resolve(**arguments)
            first, answer = self.answers[key]
            return answer if first == arguments else refused("IDEMPOTENCY_KEY_PARAMETER_MISMATCH", "Key was used")

        return once

    def set_quantities(self, input):
        """All or nothing."""
        quantities, items = input["quantities"], self.inventory_items()
        if any("changeFromQuantity" not in each for each in quantities):
            raise GraphQLError("InventoryQuantityInput must include the following argument: changeFromQuantity.")
        if len({(each["inventoryItemId"], each["locationId"]) for each in quantities}) < len(quantities):
            return refused("NO_DUPLICATE_INVENTORY_ITEM_ID_GROUP_ID_PAIR", "An item is there twice", "input")
        faults = [(at, self.quantity_fault(items.get(it["inventoryItemId"]), it)) for at, it in enumerate(quantities)]
        if errors := [refused(*it[:2], "input", "quantities", at, it[2])["userErrors"][0] for at, it in faults if it]:
            return {"userErrors": errors}
        for each in quantities:
            items[each["inventoryItemId"]]["levels"][each["locationId"]] = each["quantity"]
        return done()

    def quantity_fault(self, item, asked):
        if not item:
            return "INVALID_INVENTORY_ITEM", "The inventory item could not be found.", "inventoryItemId"
        if item.get("isBundle"):
            return "NON_MUTABLE_INVENTORY_ITEM", "The inventory item cannot be adjusted.", "inventoryItemId"
        if asked["locationId"] not in item["levels"]:
            return "ITEM_NOT_STOCKED_AT_LOCATION", "The inventory item is not stocked at the location.", "locationId"
        if asked["changeFromQuantity"] not in (None, item["levels"][asked["locationId"]]):
            return "CHANGE_FROM_QUANTITY_STALE", "The quantity has changed.", "changeFromQuantity"
        return None

    def activate(self, inventoryItemId, locationId, **_):
        self.inventory_items()[inventoryItemId]["levels"].setdefault(locationId, 0)
        return done()

    def inventory_items(self):
        return {each["inventoryItem"]["id"]: each["inventoryItem"] for each in self.shop.variants.values()}

    def add_tags(self, _, id, tags):
        if not (record := (self.shop.orders | self.shop.customers | self.shop.products).get(id)):
            return refused(None, "The resource does not exist", "id")
        self.shop.touch(record, tags=sorted({*record["tags"], *tags}))
        return done()

    def set_metafields(self, _, metafields):
        shop = self.shop
        owners = shop.orders | shop.customers | shop.products | shop.variants
        for each in metafields:
            if each["ownerId"] not in owners:
                return refused("INVALID_VALUE", "Owner does not exist.", "metafields", 0, "ownerId")
            if each.get("type") != shop.metafield_types.get(f"{each['namespace']}.{each['key']}", each.get("type", 0)):
                return refused("INVALID_TYPE", "Type must be that of the definition.", "metafields", 0, "type")
        for each in metafields:
            owner = owners[each["ownerId"]]
            owner["metafields"][f"{each['namespace']}.{each['key']}"] = each["value"]
            shop.touch(shop.products.get(owner.get("productId"), owner))
        return done()
