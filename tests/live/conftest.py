"""Runs the tests of each system that the environment names. `tests/live/test_NAME.py` reads `LIVE_NAME_…`."""

import os
from pathlib import Path

import pytest

SYSTEMS = sorted(path.stem.removeprefix("test_") for path in Path(__file__).parent.glob("test_*.py"))
NAMED = [it for it in SYSTEMS if any(name.startswith(f"LIVE_{it.upper()}_") for name in os.environ)]

collect_ignore = [f"test_{each}.py" for each in SYSTEMS if each not in NAMED]


def pytest_configure():
    if not NAMED:
        raise pytest.UsageError("The environment names no system to test against. docs/testing.md lists the variables.")


def pytest_terminal_summary(terminalreporter):
    others = ", ".join(each for each in SYSTEMS if each not in NAMED) or "none"
    terminalreporter.write_line(f"Tested against: {', '.join(NAMED)}. Not named in the environment: {others}.")
