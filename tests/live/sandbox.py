"""Reads the settings of a user's sandbox from the environment."""

import os

import pytest


def setting(name):
    if not (value := os.environ.get(name)):
        pytest.exit(f"{name} is not set. docs/testing.md lists the variables of each system.", returncode=2)
    return value
