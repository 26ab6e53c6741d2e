"""Reads the units in deploy/systemd."""

import shlex

from deploy.tools import DEPLOY

UNITS = DEPLOY / "systemd"
COMMAND = "/opt/crossdock/bin/crossdock"


def values(file, key):
    lines = (UNITS / file).read_text().splitlines()
    return [line.partition("=")[2] for line in lines if line.startswith(f"{key}=")]


def wanted():
    return " ".join(values("crossdock.target", "Wants")).split()


def command(unit):
    """As systemd fills it in."""
    template, at, instance = unit.removesuffix(".service").partition("@")
    [line] = values(f"{template}{at}.service", "ExecStart")
    return shlex.split(line.replace("%i", instance).replace("%%", "%").replace("$$", "$"))
