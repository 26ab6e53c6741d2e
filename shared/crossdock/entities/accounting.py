"""The bookkeeping tables that documents refer to."""

from datetime import date
from decimal import Decimal

from crossdock.entities.base import Entity


class PaymentTerms(Entity):
    """When an invoice falls due."""

    code: str
    """The code or number of the terms."""
    name: str
    """Their name, such as "Net 30"."""
    months: int | None = None
    """Whole months from the invoice date to the due date."""
    days: int | None = None
    """Days on top of those months."""
    discount_percent: Decimal | None = None
    """The discount for paying early."""
    discount_days: int | None = None
    """For how many days that discount holds."""


class TaxGroup(Entity):
    """A VAT group or sales tax code."""

    code: str
    """The tax code."""
    name: str
    """Its name."""
    rate: Decimal | None = None
    """The rate in percent: 19 means 19%."""
    category: str | None = None
    """"output" for sales, "input" for purchases."""
    active: bool | None = None
    """Whether new documents may use it."""


class FiscalPeriod(Entity):
    """A span of dates to which entries are posted."""

    code: str
    """The period's code, such as "2026-03"."""
    name: str | None = None
    """The period's name."""
    start_date: date | None = None
    """Its first day."""
    end_date: date | None = None
    """Its last day."""
    status: str | None = None
    """Whether it takes postings, such as "open", "closing" or "locked"."""
