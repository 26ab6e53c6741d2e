"""Commands for writing mappings. None needs a Crossdock server."""

import typer

PANEL = "Writing mappings"

commands = typer.Typer()
