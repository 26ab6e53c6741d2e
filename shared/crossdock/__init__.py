"""Crossdock syncs business records between systems.

What this module exports is the public Python API. Everything else is internal and may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossdock.mapping.conventions import Conventions
    from crossdock.mapping.transformers import Transformer

__all__ = ["Conventions", "Transformer"]

_HOMES = {"Conventions": "crossdock.mapping.conventions", "Transformer": "crossdock.mapping.transformers"}


def __getattr__(name: str) -> object:
    """Imported on first use, because every command imports this package."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
