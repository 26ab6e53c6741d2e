"""How the commonest transformers treat their commonest values, as code to inline. The results are those of `apply`."""

from decimal import ROUND_HALF_UP, Decimal

from crossdock.mapping import inlining
from crossdock.mapping.coercion import IS_ORDINARY_DECIMAL
from crossdock.mapping.conventions import Conventions
from crossdock.mapping.decimals import ROUNDING, quantum
from crossdock.mapping.inlining import Convert
from crossdock.mapping.transformers.base import Transformer
from crossdock.mapping.transformers.codes import Lookup, SapYesNo
from crossdock.mapping.transformers.formats import FormatDecimal
from crossdock.mapping.transformers.text import Lower, Trim, Upper

APPLIED = "None if v is None else {apply}(v, {rules})"
IF_ASCII = "if type(v) is str and v.isascii() else "
FROM_TABLE = "{table}[v] if type(v) is str and v in {table} else "


def converter(transformer: Transformer, conventions: Conventions) -> Convert:
    code, constants = _shortcut(transformer, conventions)
    return inlining.converter(code + APPLIED, apply=transformer.apply, rules=conventions, **constants)


def _shortcut(transformer: Transformer, conventions: Conventions) -> tuple[str, dict[str, object]]:
    match transformer:
        case Trim():
            return f"v.strip() {IF_ASCII}", {}
        case Upper():
            return f"v.upper() {IF_ASCII}", {}
        case Lower():
            return f"v.lower() {IF_ASCII}", {}
        case Lookup():
            return FROM_TABLE, {"table": transformer.map}
        case SapYesNo():
            return FROM_TABLE, {"table": {it: transformer.apply(it, conventions) for it in ("Y", "N", "tYES", "tNO")}}
        case FormatDecimal():  # A zero goes the long way, which takes its sign off.
            code = f"{IS_ORDINARY_DECIMAL} and (r := v.quantize({{step}}, {{mode}}, {{context}}))"
            constants = {"step": quantum(transformer.decimals), "mode": ROUND_HALF_UP, "context": ROUNDING}
            return f"r if {code} else ", {"Decimal": Decimal, **constants}
    return "", {}
