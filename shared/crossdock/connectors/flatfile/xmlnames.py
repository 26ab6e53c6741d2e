"""Any field name as a name that XML 1.0 allows."""

import re
from functools import lru_cache

FIRST = (
    "A-Za-z_\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u02ff\u0370-\u037d\u037f-\u1fff\u3001-\ud7ff\uf900-\ufdcf\ufdf0-\ufffd"
)
ONLY_LATER = "0-9.\u00b7\u0300-\u036f-"


@lru_cache(maxsize=4096)
def xml_name(name: str) -> str:
    name = re.sub(f"[^{FIRST}{ONLY_LATER}]", "_", name)
    return name if re.match(f"[{FIRST}]", name) else f"_{name}"
