"""Commands that check and store configuration."""

import os
from typing import Annotated

import typer

from crossdock.errors import AwayError, ConfigurationError
from crossdock_services.cli.options import Json, Paths
from crossdock_services.cli.terminal import counted, print_json, say, show, warn

PANEL = "Configuration"

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def validate(paths: Paths, json: Json = False) -> None:
    """Check configuration files, with no server, and report every problem."""
    from crossdock.config.checks import check
    from crossdock.config.loading import load
    from crossdock.config.models import KINDS

    loaded = load(paths, os.environ)
    findings = check(loaded.entries, {}, loaded.problems)
    for warning in findings.warnings:
        warn(warning)
    if json:
        print_json(
            [{"file": it.file, "path": ".".join(map(str, it.path)), "message": it.message} for it in findings.problems]
        )
    if findings.problems:
        raise ConfigurationError(findings.problems)
    if not json:
        counts = (counted(sum(each == kind for each, _ in loaded.entries), kind) for kind in KINDS)
        show(f"No problems in {', '.join(counts)}.")


@commands.command(rich_help_panel=PANEL)
def apply(
    paths: Paths,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would change, and store nothing.")] = False,
    json: Json = False,
) -> None:
    """Check configuration files, show what changes, and store all of it or none."""
    from crossdock.config.checks import check
    from crossdock.config.loading import load
    from crossdock.operations import configuring
    from crossdock_services.cli.session import connected
    from crossdock_services.cli.views import show_changes
    from crossdock_services.local.home import NotRunning

    loaded = load(paths, os.environ)
    try:
        changes, warnings = connected(lambda site: configuring.apply(site, loaded, dry_run=dry_run))
    except (NotRunning, AwayError):
        if problems := check(loaded.entries, None, loaded.problems).problems:
            raise ConfigurationError(problems) from None
        raise
    for warning in warnings:
        warn(warning)
    (print_json if json else show_changes)(changes)
    if dry_run:
        say("This was a dry run: nothing was stored.")
