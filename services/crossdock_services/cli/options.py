"""Arguments that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

LARGEST_ID = (1 << 63) - 1


class StageName(StrEnum):
    ingest = "ingest"
    normalize = "normalize"
    transform = "transform"
    execute = "execute"
    finalize = "finalize"


Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
Job = Annotated[str, typer.Argument(metavar="JOB", help="The job's name.")]
AnyJob = Annotated[str | None, typer.Argument(metavar="[JOB]", help="Only this job's.")]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Configuration files, or folders of *.json.")]
NoWait = Annotated[bool, typer.Option("--no-wait", help="Print the run as soon as it is queued.")]
