"""No Wix site can be reached here, so its live suite is pointed at the stand-in."""

import copy
import os
import subprocess
import sys
from pathlib import Path

import pytest

from connectors.wix.sites import KINDS, add
from standins.wix import API_KEY, SITE

ROOT = Path(__file__).parents[3]


@pytest.mark.long
def test_the_live_suite_passes_and_leaves_the_site_as_it_was(wix):
    entity_types = ["item", *KINDS]
    for each in entity_types:
        add(wix, each, 2)
    before = copy.deepcopy(wix.records)
    named = {"API_KEY": API_KEY, "SITE_ID": SITE, "BASE_URL": wix.url, "ENTITY_TYPES": ",".join(entity_types)}
    env = {name: value for name, value in os.environ.items() if not name.startswith("LIVE_")}
    env |= {f"LIVE_WIX_{name}": value for name, value in named.items()}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--live", "tests/live/test_wix.py"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert wix.records == before
