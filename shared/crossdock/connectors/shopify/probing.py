"""Says which shop answers, and what the app may not do there."""

from collections.abc import Collection
from contextlib import suppress

from crossdock.connectors.context import Context
from crossdock.connectors.shopify.admin import BRIEFLY, VERSION, Admin, connect
from crossdock.connectors.shopify.failures import QueryError
from crossdock.connectors.shopify.profile import ShopifyProfile

SHOP = "query Shop { shop { name myshopifyDomain } }"
SCOPES = "query Scopes { currentAppInstallation { accessScopes { handle } } }"

NEEDED_TO = {
    "read_products": "read items and orders",
    "write_products": "write items",
    "write_inventory": "write stock",
    "read_locations": "write stock",
    "read_customers": "read customers and orders",
    "read_orders": "read orders",
    "read_all_orders": "read orders older than 60 days",
    "write_orders": "write back to orders",
    "write_customers": "write back to customers",
}


async def probe(profile: ShopifyProfile, context: Context) -> str:
    """A proxy may pass on only some queries. That it refuses one in GraphQL still shows the login to be good."""
    name, lacking = profile.shop, ""
    async with connect(profile, context) as admin:
        with suppress(QueryError):
            if shop := (await admin.ask(SHOP, {}, BRIEFLY)).get("shop"):
                name = admin.client.mask.quote(f"{shop['name']} ({shop['myshopifyDomain']})")
        if (scopes := await granted_scopes(admin)) is not None:
            lacking = _lacking(scopes)
    return f"{name} answered, with Admin API {VERSION}{lacking}"


async def granted_scopes(admin: Admin) -> list[str] | None:
    """Returns the app's scopes, or None behind a proxy that does not pass that query on."""
    with suppress(QueryError):
        if app := (await admin.ask(SCOPES, {}, BRIEFLY)).get("currentAppInstallation"):
            return [each["handle"] for each in app["accessScopes"]]
    return None


def _lacking(granted: Collection[str]) -> str:
    held = {*granted, *(each.replace("write_", "read_") for each in granted)}
    lacking = [f"{scope} (to {purpose})" for scope, purpose in NEEDED_TO.items() if scope not in held]
    return f". The app lacks {', '.join(lacking)}" if lacking else ""
