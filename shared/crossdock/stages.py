"""The five stages, in the order that a record passes them."""

from typing import Literal

Stage = Literal["ingest", "normalize", "transform", "execute", "finalize"]
STAGES: tuple[Stage, ...] = ("ingest", "normalize", "transform", "execute", "finalize")

# The sixth kind of process, which is no stage.
SERVE = "serve"
