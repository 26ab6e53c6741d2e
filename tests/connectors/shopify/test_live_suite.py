import os
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import pytest

from standins.shopify import CLIENT_ID, CLIENT_SECRET


@pytest.mark.long
def test_the_live_suite_passes_against_the_stand_in_and_leaves_the_shop_as_it_was(shopify):
    shopify.settings["taxesIncluded"] = True
    shopify.add_location("North")
    for code in ("C00", "A1", None):
        shopify.add_product("The shop's own", code)
    shopify.add_order(("C00", 1, 1))
    before = deepcopy((shopify.products, shopify.orders))
    named = {"SHOP": "acme", "BASE_URL": shopify.url, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LIVE_")}
    environment |= {f"LIVE_SHOPIFY_{name}": value for name, value in named.items()}
    command = [sys.executable, "-m", "pytest", "-q", "--live", "-p", "no:cacheprovider", "tests/live/test_shopify.py"]
    run = subprocess.run(command, cwd=Path(__file__).parents[3], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    assert (shopify.products, shopify.orders) == before
