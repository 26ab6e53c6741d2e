"""What is sold by the hour or by the month, and who has signed up for it."""

from datetime import datetime
from decimal import Decimal

from crossdock.entities.base import Entity


class Service(Entity):
    """Something that can be booked."""

    code: str
    """The service's code or id."""
    name: str
    """The name that customers see."""
    description: str | None = None
    """What it includes."""
    type: str | None = None
    """"appointment", "class" or "course"."""
    group_code: str | None = None
    """The code of its category."""
    rate_type: str | None = None
    """How it is priced, such as "fixed" or "free"."""
    currency: str | None = None
    """The ISO 4217 code of its price."""
    price: Decimal | None = None
    """The price, where that is fixed."""
    duration_minutes: int | None = None
    """How long one session lasts."""
    capacity: int | None = None
    """How many people can take part."""
    active: bool | None = None
    """Whether it can be booked."""


class Booking(Entity):
    """A customer's reservation of a service."""

    number: str
    """The booking's number or id."""
    service_code: str | None = None
    """The code of the service booked."""
    service_name: str | None = None
    """The name of that service."""
    customer_code: str | None = None
    """The customer's code."""
    customer_name: str | None = None
    """The name under which it was made."""
    customer_email: str | None = None
    """The customer's email address."""
    customer_phone: str | None = None
    """The customer's phone number."""
    status: str | None = None
    """Its state, in the source's words."""
    payment_status: str | None = None
    """How far it is paid, in the source's words."""
    starts_at: datetime | None = None
    """When it begins."""
    ends_at: datetime | None = None
    """When it ends."""
    participants: int | None = None
    """How many people it is for."""
    order_number: str | None = None
    """The order that bills it, if one does."""
    currency: str | None = None
    """The ISO 4217 code of its total."""
    total: Decimal | None = None
    """What the customer pays."""


class PricingPlan(Entity):
    """An offer to which customers subscribe."""

    code: str
    """The plan's code or id."""
    name: str
    """The name that customers see."""
    description: str | None = None
    """What it includes."""
    currency: str | None = None
    """The ISO 4217 code of its price."""
    price: Decimal | None = None
    """The charge for one billing cycle."""
    cycle_unit: str | None = None
    """"day", "week", "month" or "year"; none for a single payment."""
    cycle_length: int | None = None
    """How many of those units one cycle lasts."""
    trial_days: int | None = None
    """Free days before the first charge."""
    active: bool | None = None
    """Whether it is on offer."""


class Subscription(Entity):
    """A customer's purchase of a plan."""

    number: str
    """The subscription's number or id."""
    plan_code: str | None = None
    """The plan's code."""
    plan_name: str | None = None
    """The plan's name."""
    customer_code: str | None = None
    """The subscriber's code."""
    customer_email: str | None = None
    """The subscriber's email address."""
    status: str | None = None
    """Its state, in the source's words."""
    payment_status: str | None = None
    """How the latest payment went, in the source's words."""
    starts_at: datetime | None = None
    """When it begins."""
    ends_at: datetime | None = None
    """When it ends; none while it renews."""
    cycle_unit: str | None = None
    """"day", "week", "month" or "year"."""
    cycle_length: int | None = None
    """How many of those units one cycle lasts."""
    current_cycle: int | None = None
    """The number of the cycle that is running."""
    currency: str | None = None
    """The ISO 4217 code of its amounts."""
    subtotal: Decimal | None = None
    """One cycle's price before the discount."""
    discount: Decimal | None = None
    """The amount taken off one cycle."""
    tax: Decimal | None = None
    """The tax on one cycle."""
    total: Decimal | None = None
    """What the subscriber pays for one cycle."""
