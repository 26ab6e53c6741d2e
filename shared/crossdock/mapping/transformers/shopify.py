"""Works out the amounts of a Shopify order, whose API gives few of them net of discounts, edits and refunds."""

from dataclasses import asdict, dataclass, replace
from decimal import ROUND_HALF_UP, Decimal
from itertools import product
from typing import Any

from crossdock.mapping.badvalue import BadValue
from crossdock.mapping.conventions import Conventions
from crossdock.mapping.transformers.base import Transformer

Record = dict[str, Any]

ZERO = Decimal(0)
DECIMALS = dict.fromkeys(("CLP", "ISK", "JPY", "KRW", "PYG", "UGX", "VND", "XAF", "XOF", "XPF"), 0) | dict.fromkeys(
    ("BHD", "JOD", "KWD", "OMR", "TND"), 3
)
CHARGES = ("TotalDutiesSet", "TotalAdditionalFeesSet")


class ShopifyAmounts(Transformer):
    """Takes an order of Shopify's Admin API, and gives its amounts as they stand after edits and refunds.

    They are `subtotal`, `discount`, `shipping`, `shippingTax`, `fees`, `feesTax`, `tax`, `total` and `lines`. Each
    line is a line item with `net` added: its `quantity`, `discount`, `tax` and `total`. A tip counts among the fees,
    and a cancelled order is given as it was placed.
    """

    def apply(self, value: Any, conventions: Conventions) -> Record:
        try:
            placed = _as_placed(value)
            return (placed if value.get("cancelledAt") else _as_it_stands(value, placed)).spelled()
        except (AttributeError, LookupError, TypeError, ArithmeticError):
            fix = "Give it the whole record, with its lineItems.nodes and totalPriceSet: record | shopifyAmounts."
            raise BadValue(value, "is not a Shopify order", fix) from None


@dataclass(frozen=True)
class Net:
    quantity: int
    discount: Decimal
    tax: Decimal
    total: Decimal


@dataclass(frozen=True)
class Amounts:
    lines: list[tuple[Record, Net]]
    includes_tax: bool
    total: Decimal
    shipping: Decimal = ZERO
    other_tax: Decimal = ZERO
    charges: Decimal = ZERO
    rebate: Decimal = ZERO
    """A discount that no line bears."""

    @property
    def tax(self) -> Decimal:
        return sum((net.tax for _, net in self.lines), self.other_tax)

    @property
    def excess(self) -> Decimal:
        """By how much the parts exceed the total."""
        parts = sum(net.total for _, net in self.lines) + self.shipping + self.charges - self.rebate
        return parts + (0 if self.includes_tax else self.tax) - self.total

    def spelled(self) -> Record:
        goods = [(line, net) for line, net in self.lines if net.quantity and not _is_tip(line)]
        tips = [net for line, net in self.lines if _is_tip(line)]
        shipping_tax = self.other_tax if self.shipping else ZERO
        return {
            "lines": [line | {"net": asdict(net)} for line, net in goods],
            "subtotal": sum((net.total + net.discount for _, net in goods), ZERO),
            "discount": sum((net.discount for _, net in goods), self.rebate),
            "shipping": self.shipping,
            "shippingTax": shipping_tax,
            "fees": sum((net.total for net in tips), self.charges),
            "feesTax": sum((net.tax for net in tips), self.other_tax - shipping_tax if self.charges else ZERO),
            "tax": self.tax,
            "total": self.total,
        }


def _as_placed(order: Record) -> Amounts:
    """The order's totals count every unit that it ever had. What the lines do not explain is the shipping's.

    Duties may be part of the prices or of the additional fees, and the shipping may be net of its discount
    already. The total shows which reading is right. Where none fits, the difference is left to be seen.
    """
    lines = [(line, _net(line, line["quantity"], _cent(order))) for line in order["lineItems"]["nodes"]]
    other_tax = max(_money(order.get("totalTaxSet")) - sum(net.tax for _, net in lines), ZERO)
    unborne = max(_money(order.get("totalDiscountsSet")) - sum(net.discount for _, net in lines), ZERO)
    shipping = _money(order.get("totalShippingPriceSet"))
    bare = Amounts(lines, bool(order.get("taxesIncluded")), _money(order["totalPriceSet"]), other_tax=other_tax)
    charges = ((_money(order.get(f"original{name}")), ZERO) for name in CHARGES)
    readings = [
        replace(bare, shipping=max(shipping - off, ZERO), rebate=max(off - shipping, ZERO), charges=duties + fees)
        for off, duties, fees in product((unborne, ZERO), *charges)
    ]
    return next((each for each in readings if not each.excess), readings[0])


def _as_it_stands(order: Record, placed: Amounts) -> Amounts:
    total, cent = _money(order.get("currentTotalPriceSet") or order["totalPriceSet"]), _cent(order)
    lines = [(line, _net(line, line.get("currentQuantity", net.quantity), cent)) for line, net in placed.lines]
    if total == placed.total and lines == placed.lines:
        return placed
    charges = min(placed.charges, sum((_money(order.get(f"current{name}")) for name in CHARGES), ZERO))
    return _less_refunds(_evened(replace(placed, lines=lines, total=total, charges=charges), cent), cent)


def _evened(amounts: Amounts, cent: Decimal) -> Amounts:
    """Shopify may round a part of a line's discount and tax the other way."""
    parted = [at for at, (line, net) in enumerate(amounts.lines) if 0 < net.quantity < line["quantity"]]
    if not (excess := amounts.excess) or abs(excess) > 2 * cent * len(parted):
        return amounts
    for at in parted:
        line, net = amounts.lines[at]
        if net.tax > abs(excess) and not amounts.includes_tax:
            net = replace(net, tax=net.tax - excess)
        elif net.discount > abs(excess):
            net = replace(net, discount=net.discount + excess, total=net.total - excess)
        else:
            continue
        return replace(amounts, lines=[*amounts.lines[:at], (line, net), *amounts.lines[at + 1 :]])
    return amounts


def _less_refunds(amounts: Amounts, cent: Decimal) -> Amounts:
    """Money that went back for no goods comes off the shipping, with its tax, and beyond that is a discount."""
    if amounts.excess > 0 and amounts.shipping:
        paid = amounts.shipping + (0 if amounts.includes_tax else amounts.other_tax)
        back = min(amounts.excess, paid)
        tax = (amounts.other_tax * back / paid).quantize(cent, ROUND_HALF_UP)
        shipping = amounts.shipping - back + (0 if amounts.includes_tax else tax)
        amounts = replace(amounts, shipping=shipping, other_tax=amounts.other_tax - tax)
    return replace(amounts, rebate=amounts.rebate + max(amounts.excess, ZERO))


def _net(line: Record, quantity: int, cent: Decimal) -> Net:
    def share(parts: str, amount: str) -> Decimal:
        whole = sum((_money(each[amount]) for each in line.get(parts) or ()), ZERO)
        is_whole = quantity == line["quantity"]
        return whole if is_whole else (whole * quantity / line["quantity"]).quantize(cent, ROUND_HALF_UP)

    discount, price = share("discountAllocations", "allocatedAmountSet"), _money(line["originalUnitPriceSet"])
    return Net(quantity, discount, share("taxLines", "priceSet"), price * quantity - discount)


def _is_tip(line: Record) -> bool:
    return line.get("name") == "Tip" and not line.get("sku") and not line.get("variant")


def _cent(order: Record) -> Decimal:
    return Decimal(1).scaleb(-DECIMALS.get(order.get("currencyCode", ""), 2))


def _money(bag: Record | None) -> Decimal:
    amount = Decimal(bag["shopMoney"]["amount"]) if bag else ZERO
    if not amount.is_finite():
        raise ArithmeticError
    return amount
