"""The canonical entities: the neutral records that stand between every source and every target."""

from collections.abc import Mapping

from crossdock.entities.accounting import FiscalPeriod, PaymentTerms, TaxGroup
from crossdock.entities.base import Entity
from crossdock.entities.catalog import Item, ItemGroup, ItemStock, MenuItem, PriceList, UomGroup, Warehouse
from crossdock.entities.partners import BusinessPartner, Customer, PartnerGroup
from crossdock.entities.sales import Order, SalesOrder, SalesQuotation
from crossdock.entities.services import Booking, PricingPlan, Service, Subscription

__all__ = ["ENTITIES", "Entity"]

ENTITIES: Mapping[str, type[Entity]] = {
    "item": Item,
    "itemstock": ItemStock,
    "bp": BusinessPartner,
    "customer": Customer,
    "bpgroup": PartnerGroup,
    "paymentterms": PaymentTerms,
    "itemgroup": ItemGroup,
    "pricelist": PriceList,
    "warehouse": Warehouse,
    "taxgroup": TaxGroup,
    "uomgroup": UomGroup,
    "fiscalperiod": FiscalPeriod,
    "salesquotation": SalesQuotation,
    "salesorder": SalesOrder,
    "order": Order,
    "booking": Booking,
    "subscription": Subscription,
    "service": Service,
    "plan": PricingPlan,
    "menuitem": MenuItem,
}
