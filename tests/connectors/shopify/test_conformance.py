from decimal import Decimal

import pytest

from crossdock import conformance
from standins.shopify.store import stamp

LONG_AGO = "2020-01-01T00:00:00Z"


class Catalog(conformance.System):
    """Every variant has a price, so the compare-at price, which may be null, stands for it."""

    fields = {"code": "sku", "name": "title", "price": "compareAtPrice", "changed": "updatedAt"}  # noqa: RUF012
    names = tuple(filter(None, conformance.System.names))
    codes = (*conformance.System.codes, 'say "A1"', "back\\slash", "A1 OR sku:A10", "(x),y")
    prices = (*map(Decimal, ("123456789012.89", "0.10", "0")), None)
    noted_field = "metafields.erp.number"
    extraction = {"resource": "products", "key": "id", "cursor": "product.updatedAt", "pageSize": 4}  # noqa: RUF012
    execution = {"resource": "products"}  # noqa: RUF012

    def __init__(self, shop, closed_port):
        self.shop, self.profile = shop, shop.profile()
        self.unreachable = shop.profile(baseUrl=f"http://127.0.0.1:{closed_port}")
        self.denied = shop.profile(accessToken="not-the-token")

    def put(self, rows):
        for row in rows:
            if not any(each["sku"] == row["sku"] for each in self.shop.variants.values()):
                self.shop.add_product(row["title"], row["sku"])
            price = row["compareAtPrice"]
            self.shop.variant(row["sku"])["compareAtPrice"] = None if price is None else str(price)
            self.shop.touch(self.shop.product(row["sku"]), row["updatedAt"] or LONG_AGO, title=row["title"])

    def rows(self):
        return [
            {**self.shop.products[each["productId"]], **each, self.noted_field: each["metafields"].get("erp.number")}
            for each in self.shop.variants.values()
        ]

    def remove(self, code):
        self.shop.remove_product(self.shop.product(code))

    def row_in(self, record):
        return record["product"] | record

    def spoil(self, payload):
        return payload | {"price": Decimal(-1)}

    def alter_names(self, alter):
        self.shop.rewrite = lambda fields: fields | ({"title": alter(fields["title"])} if "title" in fields else {})

    def lose_answer(self):
        self.shop.lose_answer()


class Customers(Catalog):
    fields = {"code": "firstName", "name": "lastName", "price": "note", "changed": "updatedAt"}  # noqa: RUF012
    extraction = {"resource": "customers", "key": "id", "cursor": "updatedAt", "pageSize": 4, "select": "note"}  # noqa: RUF012

    def __init__(self, shop, closed_port):
        super().__init__(shop, closed_port)
        self.profile, self.denied = shop.profile("client"), shop.profile("client", clientSecret="not-the-secret")

    def put(self, rows):
        for row in rows:
            known = next((it for it in self.shop.customers.values() if it["firstName"] == row["firstName"]), None)
            note = None if row["note"] is None else str(row["note"])
            (known or self.shop.add_customer()).update(row, note=note, updatedAt=stamp(row["updatedAt"] or LONG_AGO))

    def rows(self):
        return [it | {self.noted_field: it["metafields"].get("erp.number")} for it in self.shop.customers.values()]

    def remove(self, code):
        del self.shop.customers[next(each["id"] for each in self.rows() if each["firstName"] == code)]

    def row_in(self, record):
        return record


class Reading(
    conformance.SourceScenarios,
    conformance.ResumeScenarios,
    conformance.CursorScenarios,
    conformance.FetchScenarios,
    conformance.WritebackScenarios,
):
    pass


class TestProducts(
    Reading,
    conformance.TargetScenarios,
    conformance.UpdateScenarios,
    conformance.FindScenarios,
    conformance.RefusalScenarios,
    conformance.AlterationScenarios,
    conformance.DoubtScenarios,
    conformance.LoginScenarios,
):
    @pytest.fixture
    def system(self, shopify, closed_port):
        return Catalog(shopify, closed_port)


class TestCustomers(Reading):
    @pytest.fixture
    def system(self, shopify, closed_port):
        return Customers(shopify, closed_port)
