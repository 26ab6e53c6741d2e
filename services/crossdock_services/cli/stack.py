"""Commands that start, stop and show the processes."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from crossdock.errors import UsageError, suggest
from crossdock.stages import STAGES
from crossdock_services.cli.options import Json, StageName
from crossdock_services.cli.terminal import print_json, say

PANEL = "Running Crossdock"
MOST_WORKERS = 64

commands = typer.Typer()


@commands.command(rich_help_panel=PANEL)
def demo(keep: Annotated[bool, typer.Option("--keep", help="Leave it running afterwards.")] = False) -> None:
    """Show the whole product on sample data, in a home of its own."""
    from crossdock_services.local.demo.story import tell

    tell(keep)


@commands.command(rich_help_panel=PANEL)
def up(
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Return once every stage is consuming.")] = False,
    scale: Annotated[list[str] | None, typer.Option(metavar="STAGE=N", help="Run N workers of a stage.")] = None,
    json: Json = False,
) -> None:
    """Start the workers, and private servers where no URL is set."""
    from crossdock.settings import read_settings
    from crossdock_services.local import stack

    stack.up(read_settings(), dict(map(_scaled, scale or ())), detach=detach, say=say)
    if detach:
        status(json=json)


def _scaled(option: str) -> tuple[str, int]:
    stage, _, count = (part.strip() for part in option.lower().partition("="))
    if stage not in STAGES:
        raise UsageError(f'--scale: there is no stage "{stage}". {suggest(stage, STAGES)}')
    if not count.isdecimal() or len(count) > 3 or int(count) > MOST_WORKERS:
        raise UsageError(f"--scale takes a number of workers from 0 to {MOST_WORKERS}, as in {stage}=3.")
    return stage, int(count)


@commands.command(rich_help_panel=PANEL)
def down(json: Json = False) -> None:
    """Stop what `up` started, and keep the data."""
    from crossdock.settings import read_settings
    from crossdock_services.local import stack

    stopped = stack.down(read_settings())
    print_json({"stopped": stopped}) if json else say("Stopped." if stopped else "Crossdock was not running.")


@commands.command(rich_help_panel=PANEL)
def status(
    show_secrets: Annotated[bool, typer.Option("--show-secrets", help="Show the passwords in URLs.")] = False,
    json: Json = False,
) -> None:
    """Show the servers, the workers and the queues."""
    from crossdock_services.cli.overview import gather, show_overview

    (print_json if json else show_overview)(gather(show_secrets))


@commands.command(rich_help_panel=PANEL)
def worker(
    stage: Annotated[StageName, typer.Argument(metavar="STAGE", help=", ".join(STAGES), case_sensitive=False)],
    health_file: Annotated[
        Path | None, typer.Option(help="Touched every 2 seconds while the worker consumes, and else removed.")
    ] = None,
) -> None:
    """Run one worker in the foreground. Any number can run at once, on any machine."""
    import_module(f"crossdock_services.{stage}").worker.main(health_file)


@commands.command(rich_help_panel=PANEL)
def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on. By default, loopback only.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="By default 8320.")] = None,
) -> None:
    """Run the console, the HTTP API, webhooks and schedules in the foreground. Any number can run at once."""
    from crossdock.settings import read_settings
    from crossdock_services.console import serving

    given = {"console_host": host, "console_port": port}
    serving.serve(read_settings().model_copy(update={name: it for name, it in given.items() if it is not None}))
