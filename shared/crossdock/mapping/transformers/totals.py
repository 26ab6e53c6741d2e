"""Transformers that take a whole sales document."""

from decimal import Decimal
from typing import Any

from crossdock.mapping.badvalue import BadValue
from crossdock.mapping.conventions import Conventions
from crossdock.mapping.transformers.base import Transformer


class OrderTotal(Transformer):
    """Takes an order, a sales order or a quotation, as in `record | orderTotal`, and gives what its parts add up to.

    That is the lines' totals, less the part of `discount` that no line bears, plus `shipping` and `fees`, plus `tax`
    unless `taxIncluded`. A line without a total counts as its quantity at its unit price, less its discount.
    """

    def apply(self, value: Any, conventions: Conventions) -> Decimal:
        try:
            lines = value.get("lines") or []
            discount = max(_amount(value, "discount") - sum(_amount(each, "discount") for each in lines), Decimal(0))
            tax = 0 if value.get("taxIncluded") else _tax(value, lines)
            return sum(map(_line_total, lines)) - discount + _amount(value, "shipping") + _amount(value, "fees") + tax
        except (AttributeError, TypeError, ArithmeticError):
            raise BadValue(value, "is not an order", "Give orderTotal the entity: record | orderTotal.") from None


def _amount(record: dict[str, Any], name: str) -> Decimal:
    return Decimal(0) + (record.get(name) or 0)


def _tax(order: dict[str, Any], lines: list[dict[str, Any]]) -> Decimal:
    if order.get("tax") is not None:
        return _amount(order, "tax")
    return sum(_amount(each, "tax") for each in lines) + _amount(order, "shippingTax") + _amount(order, "feesTax")


def _line_total(line: dict[str, Any]) -> Decimal:
    if line.get("total") is not None:
        return _amount(line, "total")
    whole = _amount(line, "quantity") * _amount(line, "unitPrice")
    return whole - (_amount(line, "discount") or whole * _amount(line, "discountPercent") / 100)
