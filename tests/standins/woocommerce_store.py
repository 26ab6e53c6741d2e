"""What the WooCommerce stand-in holds, and the rules by which it takes writes."""

import itertools
import random
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

TEXTS = ("name", "sku", "global_unique_id", "description", "regular_price", "sale_price", "weight", "tax_class")
STATUSES = ("draft", "pending", "private", "publish", "trash")
NO_ADDRESS = dict.fromkeys(
    ("first_name", "last_name", "company", "address_1", "address_2", "city", "state", "postcode", "country", "phone"),
    "",
)
ADDRESS = NO_ADDRESS | {"first_name": "Ada", "last_name": "Byron", "address_1": "1 Mill Lane", "city": "Leeds"}
ADDRESS |= {"postcode": "LS1 4AB", "country": "GB"}


class Refusal(Exception):
    def __init__(self, status, code, message, **data):
        self.status, self.body = status, {"code": code, "message": message, "data": {"status": status, **data}}


def money(amount):
    return str(Decimal(amount).quantize(Decimal("0.01"), ROUND_HALF_UP))


def line(sku, quantity=1, price="10.00", discount="0", **fields):
    """The price is of one unit and the discount of the whole line, both without tax."""
    subtotal = Decimal(price) * quantity
    return {"sku": sku, "quantity": quantity, "subtotal": subtotal, "total": subtotal - Decimal(discount), **fields}


class Store:
    """Records are dicts by id. Each `add_` method takes `at`, the time of change, and any of the record's fields."""

    def __init__(self):
        self.products, self.customers, self.orders = {}, {}, {}
        self.zone, self.manages_stock, self.largest_page = ZoneInfo("Europe/Berlin"), True, 100
        self._ids = itertools.count(11)

    def change(self, record, at=None, **fields):
        record.update(self._dates("modified", at) | fields)
        return record

    def _dates(self, event, at):
        zones = {f"date_{event}": self.zone, f"date_{event}_gmt": UTC}
        return {name: f"{(at or datetime.now(UTC)).astimezone(zone):%Y-%m-%dT%H:%M:%S}" for name, zone in zones.items()}

    def _add(self, records, at, fields):
        id = next(self._ids)
        records[id] = self.change({"id": id, **self._dates("created", at), "meta_data": []}, at, **fields)
        return records[id]

    def add_product(self, sku, at=None, **fields):
        blank = dict.fromkeys(TEXTS, "") | {"categories": [], "tags": [], "images": [], "attributes": []}
        usual = {"type": "simple", "status": "publish", "parent_id": 0, "manage_stock": False, "stock_quantity": None}
        return self._add(self.products, at, blank | usual | {"sku": sku, "name": f"Product {sku}"} | fields)

    def add_variation(self, product, sku, option="Large", **fields):
        product["type"] = "variable"
        own = {"type": "variation", "parent_id": product["id"], "attributes": [{"name": "Size", "option": option}]}
        return self.add_product(sku, **own, name=option, **fields)

    def product(self, sku):
        [found] = (it for it in self.products.values() if it["sku"] == sku and it["status"] != "trash")
        return found

    def add_customer(self, email="ada@example.com", at=None, **fields):
        usual = {"email": email, "first_name": "Ada", "last_name": "Byron", "role": "customer"}
        return self._add(
            self.customers, at, usual | {"billing": ADDRESS | {"email": email}, "shipping": ADDRESS} | fields
        )

    def add_order(self, *lines, customer=None, postage="0", fees=(), tax_percent=0, at=None, **fields):
        """Without a customer it is a guest's. Amounts are kept exact, and each is rounded only as it is shown."""
        lines, rate = lines or [line("A1")], Decimal(tax_percent) / 100

        def charge(amount, **more):
            return more | {"id": next(self._ids), "total": money(amount), "total_tax": money(Decimal(amount) * rate)}

        def sold(total, subtotal, **more):
            usual = {"name": f"Product {more['sku']}", "product_id": 1, "variation_id": 0, "subtotal": money(subtotal)}
            return charge(total, **usual | {"price": float(total / (more["quantity"] or 1))} | more)

        net = sum(it["total"] for it in lines) + Decimal(postage) + sum(map(Decimal, fees))
        order = {
            "status": "processing",
            "currency": "EUR",
            "prices_include_tax": False,
            "customer_id": customer["id"] if customer else 0,
            "billing": customer["billing"] if customer else ADDRESS | {"email": "guest@example.com"},
            "shipping": ADDRESS,
            "line_items": [sold(**each) for each in lines],
            "shipping_lines": [charge(postage, method_title="Flat rate")],
            "fee_lines": [charge(each, name="Fee") for each in fees],
            "discount_total": money(sum(it["subtotal"] - it["total"] for it in lines)),
            "shipping_total": money(postage),
            "total_tax": money(net * rate),
            "total": money(net * (1 + rate)),
            "refunds": [],
        }
        added = self._add(self.orders, at, order | fields)
        added.setdefault("number", str(added["id"]))
        return added

    def meta(self, order):
        return {each["key"]: each["value"] for each in order["meta_data"]}

    def shown(self, record):
        shown = record | {"_links": {"self": [{"href": f"/{record['id']}", "targetHints": random.random()}]}}
        if "sku" not in record:
            return shown
        children = [it["id"] for it in self.products.values() if it["parent_id"] == record["id"]]
        shown |= {"variations": children, "related_ids": random.sample(range(9), 5)}
        shown["price"] = record["sale_price"] or record["regular_price"]
        if parent := self.products.get(record["parent_id"]):
            shown["sku"] = record["sku"] or parent["sku"]
            shown["manage_stock"] = self.manages_stock and record["manage_stock"]
        return shown

    def get(self, kind, id, status):
        if id not in getattr(self, kind):
            raise Refusal(status, f"woocommerce_rest_{kind[:-1]}_invalid_id", "Invalid ID.")
        return getattr(self, kind)[id]

    def create(self, body):
        fields = self._taken({"id": 0, "type": "simple", "manage_stock": False}, body)
        if any(it["sku"] == fields.get("sku") for it in self.products.values() if it["status"] == "trash"):
            raise Refusal(400, "woocommerce_rest_product_not_created", "The SKU is already in the lookup table")
        return self.add_product(**{"sku": ""} | fields)

    def update(self, kind, parent, id, body):
        record = self.get(kind, id, 400)
        if kind == "orders":
            meta = self.meta(record) | self.meta(body)
            return self.change(record, meta_data=[{"key": key, "value": value} for key, value in meta.items()])
        if record["parent_id"] != parent:
            raise Refusal(404, "woocommerce_rest_invalid_product_id", "Use the endpoint for variations.")
        return self.change(record, **self._taken(record, body))

    def _taken(self, product, body):
        fields = {name: value for name, value in body.items() if value is not None and name != "price"}
        wrong = [name for name in TEXTS if not isinstance(fields.get(name, ""), str)]
        wrong += ["stock_quantity"] * (type(fields.get("stock_quantity", 0)) is not int)
        if wrong := wrong + ["status"] * (fields.get("status", "draft") not in STATUSES):
            raise Refusal(400, "rest_invalid_param", f"Invalid parameter(s): {', '.join(wrong)}")
        if sku := fields.get("sku"):
            fields["sku"] = self._unique(product, " ".join(sku.split()))
        ignored = ["regular_price", "sale_price"] * (product["type"] == "variable")
        if not self.manages_stock and product["type"] != "variation":
            ignored += ["manage_stock", "stock_quantity"]
        return {name: value for name, value in fields.items() if name not in ignored}

    def _unique(self, product, sku):
        for other in self.products.values():
            if other["sku"].lower() == sku.lower() and other["status"] != "trash" and other["id"] != product["id"]:
                raise Refusal(400, "product_invalid_sku", "Invalid or duplicated SKU.", resource_id=other["id"])
        return sku
