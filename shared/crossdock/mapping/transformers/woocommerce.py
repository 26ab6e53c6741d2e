"""Works out the amounts and the lines' texts of a WooCommerce order."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from crossdock.mapping.badvalue import BadValue
from crossdock.mapping.conventions import Conventions
from crossdock.mapping.transformers.base import Transformer
from crossdock.mapping.transformers.markup import TAG, unescape
from crossdock.mapping.transformers.netting import coin_of

Record = dict[str, Any]

ZERO, HALF = Decimal(0), Decimal("0.5")


class WoocommerceOrder(Transformer):
    """Takes an order of WooCommerce's REST API, and gives its net amounts, rounded to its currency.

    They are `subtotal`, `discount`, `shipping`, `shippingTax`, `fees`, `feesTax`, `tax` and `lines`. Each line is a
    line item with `net` added, which has its `subtotal`, `discount`, `tax` and `total`, and with `text`, which is its
    name and the options that the buyer chose. A negative fee that the shop has shared among several tax rates becomes
    a discount on the lines of each rate.
    """

    def apply(self, value: Any, conventions: Conventions) -> Record:
        try:
            return _Order(value).spelled()
        except (AttributeError, LookupError, TypeError, ArithmeticError):
            fix = "Give it the whole record: record | woocommerceOrder."
            raise BadValue(value, "is not a WooCommerce order", fix) from None


@dataclass(eq=False)
class _Part:
    """A line, a fee or the shipping."""

    total: Decimal
    tax: Decimal
    taxes: dict[Any, Decimal]
    """The tax by the id of its rate, before the shop has rounded it."""
    is_line: bool = False

    @property
    def exact_tax(self) -> Decimal:
        return sum(self.taxes.values(), ZERO) if self.taxes else self.tax


class _Order:
    def __init__(self, order: Record) -> None:
        self._items = order.get("line_items") or []
        self._total, self._tax = _amount(order.get("total")), _amount(order.get("total_tax"))
        self._is_whole = order.get("total") is not None and order.get("total_tax") is not None
        # A shop may count in smaller steps than its currency.
        steps = Decimal(1).scaleb(int(self._total.normalize().as_tuple().exponent))
        self._step = min(coin_of(order.get("currency")), steps) if self._total else coin_of(order.get("currency"))
        postage = order.get("shipping_lines") or []
        shipping_tax = order.get("shipping_tax") or sum(_amount(each.get("total_tax")) for each in postage)
        self._lines = [self._part(it.get("total"), it.get("total_tax"), [it], is_line=True) for it in self._items]
        self._fees = [self._part(it.get("total"), it.get("total_tax"), [it]) for it in order.get("fee_lines") or []]
        self._shipping = self._part(order.get("shipping_total"), shipping_tax, postage)

    def _part(self, total: Any, tax: Any, rows: list[Record], is_line: bool = False) -> _Part:
        taxes = defaultdict[Any, Decimal](Decimal)
        for each in (each for row in rows for each in row.get("taxes") or () if _amount(each.get("total"))):
            taxes[each["id"]] += _amount(each["total"])
        return _Part(self._rounded(total), self._rounded(tax), taxes, is_line)

    def _rounded(self, amount: Any) -> Decimal:
        return _amount(amount).quantize(self._step, ROUND_HALF_UP) + 0

    @property
    def _parts(self) -> list[_Part]:
        return [*self._lines, *self._fees, self._shipping]

    def spelled(self) -> Record:
        rounding = self._settle_rounding()
        given = (it.get("subtotal") or it.get("total") for it in self._items)
        subtotals = list(map(self._rounded, given))
        for fee in [each for each in self._fees if each.total < 0]:
            self._share_out(fee)
        lines = [
            item | {"text": _text(item), "net": _net(subtotal, part)}
            for item, subtotal, part in zip(self._items, subtotals, self._lines, strict=True)
        ]
        return {
            "lines": lines,
            "subtotal": sum(subtotals, ZERO),
            "discount": sum((each["net"]["discount"] for each in lines), ZERO),
            "shipping": self._shipping.total,
            "shippingTax": self._shipping.tax,
            "fees": sum((each.total for each in self._fees), rounding),
            "feesTax": sum((each.tax for each in self._fees), ZERO),
            "tax": self._rounded(self._tax) if self._is_whole else None,
        }

    def _settle_rounding(self) -> Decimal:
        """Makes the parts add up to the total, where only rounding is between them. Returns what a fee must take up.

        The shop rounds each amount by itself, and one that shows no decimals rounds to whole units.
        """
        parts, rest = self._parts, self._total - sum(each.total for each in self._parts)
        if not self._is_whole:
            return ZERO
        if self._step < 1 and not any(it % 1 for it in (self._total, self._tax, *(each.tax for each in self._lines))):
            taxes = [self._rounded(each.exact_tax) for each in parts]
            fractions = sum(bool(it % 1) for it in (*taxes, *(each.total for each in parts)))
            if abs(gap := rest - sum(taxes)) <= HALF * fractions:
                for part, tax in zip(parts, taxes, strict=True):
                    part.tax = tax
                self._tax = sum(taxes, ZERO)
                return gap or ZERO
        if self._tax and abs(rest - self._tax) <= HALF * self._step * (len(parts) + 1):
            self._tax = rest
        return ZERO

    def _share_out(self, fee: _Part) -> None:
        """Takes a negative fee off what bears its tax rates, if those are several. Lines bear it where they can."""
        classes = defaultdict[frozenset[Any], list[_Part]](list)
        for part in (each for each in self._parts if each.total > 0):
            classes[frozenset(part.taxes)].append(part)
        nets = self._nets_by_class(fee, classes)
        if len(nets) < 2 or any(net > _total_of(classes[rates]) for rates, net in nets.items()):
            return
        taxes = [abs(sum((fee.taxes.get(id, ZERO) for id in rates), ZERO)) for rates in nets]
        shares = zip(nets, self._shares(fee.total, list(nets.values())), self._shares(fee.tax, taxes), strict=True)
        for rates, net, tax in shares:
            lines = [each for each in classes[rates] if each.is_line]
            bearers = lines if _total_of(lines) >= -net else classes[rates]
            weights = [each.total for each in bearers]
            for part, off, tax_off in zip(bearers, self._shares(net, weights), self._shares(tax, weights), strict=True):
                part.total, part.tax = part.total + off, part.tax + tax_off
        self._fees.remove(fee)

    def _nets_by_class(self, fee: _Part, classes: dict[frozenset[Any], list[_Part]]) -> dict[frozenset[Any], Decimal]:
        """Returns how much of the fee falls on each set of rates, or nothing where its taxes do not show that."""
        taxed = [rates for rates in classes if rates and rates <= fee.taxes.keys()]
        if not taxed or sorted(id for rates in taxed for id in rates) != sorted(fee.taxes):
            return {}
        nets, slack = {}, ZERO
        for rates in taxed:
            rate = sum(each.exact_tax for each in classes[rates]) / _total_of(classes[rates])
            nets[rates] = abs(sum(fee.taxes[id] for id in rates) / rate)
            slack += self._step / abs(rate)
        untaxed = -fee.total - sum(nets.values())
        if untaxed > slack and frozenset() in classes:
            return nets | {frozenset(): untaxed}
        return nets

    def _shares(self, whole: Decimal, weights: list[Decimal]) -> list[Decimal]:
        """Returns parts of the whole that are in proportion to the weights, and add up to it."""
        shares, left = [], sum(weights)
        for weight in weights:
            shares.append(share := self._rounded(whole * weight / left if left else ZERO))
            whole, left = whole - share, left - weight
        return shares


def _total_of(parts: list[_Part]) -> Decimal:
    return sum((each.total for each in parts), ZERO)


def _net(subtotal: Decimal, part: _Part) -> Record:
    return {"subtotal": subtotal, "discount": subtotal - part.total, "tax": part.tax, "total": part.total}


def _text(item: Record) -> str | None:
    """Returns the line's name, with the options that it does not show. WordPress hides meta that starts with `_`."""
    name, options = unescape(str(item.get("name") or "")), []
    named = f", {name.rpartition(' - ')[2]}, " if item.get("variation_id") and " - " in name else ""
    for meta in item.get("meta_data") or ():
        key, value = (meta.get(f"display_{each}", meta.get(each)) for each in ("key", "value"))
        if not str(meta.get("key")).startswith("_") and isinstance(value, str | int | Decimal):
            shown = unescape(TAG.sub("", str(value))).strip()
            if shown and f", {shown}, " not in named:
                options.append(f"{unescape(str(key))}: {shown}")
    return f"{name} ({', '.join(options)})".strip() if options else name or None


def _amount(text: Any) -> Decimal:
    amount = Decimal(text or 0)
    if not amount.is_finite():
        raise ArithmeticError
    return amount
