"""The people and companies that a business trades with."""

from decimal import Decimal

from crossdock.entities.base import Address, Entity


class Customer(Entity):
    """A person or company that buys."""

    code: str
    """The customer's number or id."""
    name: str
    """The full name, as it is shown."""
    first_name: str | None = None
    """The given name."""
    last_name: str | None = None
    """The family name."""
    company: str | None = None
    """The company for which they buy."""
    email: str | None = None
    """The main email address."""
    phone: str | None = None
    """The main phone number."""
    billing_address: Address | None = None
    """Where invoices go."""
    shipping_address: Address | None = None
    """Where goods go."""
    active: bool | None = None
    """Whether they may place orders."""
    group_code: str | None = None
    """The code of their partner group."""
    tax_id: str | None = None
    """Their VAT or tax number."""
    tax_exempt: bool | None = None
    """Whether they are charged no tax."""
    channel: str | None = None
    """The kind of shop at which they signed up, such as "shopify". Their code is then that shop's own id."""


class PartnerAddress(Address):
    """One of a business partner's addresses."""

    type: str | None = None
    """What it is for: "billing" or "shipping"."""


class BusinessPartner(Customer):
    """A customer, supplier or lead as an ERP keeps it, with its terms of trade."""

    type: str | None = None
    """"customer", "supplier" or "lead"."""
    currency: str | None = None
    """The ISO 4217 code in which they trade; none means any."""
    payment_terms_code: str | None = None
    """The code of their payment terms."""
    price_list_code: str | None = None
    """The code of the price list that applies to them."""
    credit_limit: Decimal | None = None
    """The most that they may owe."""
    addresses: list[PartnerAddress] | None = None
    """All of their addresses."""


class PartnerGroup(Entity):
    """A category of business partners."""

    code: str
    """The group's code or number."""
    name: str
    """The group's name."""
    type: str | None = None
    """Whom it holds: "customer" or "supplier"."""
