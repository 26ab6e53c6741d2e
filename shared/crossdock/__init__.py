"""Crossdock syncs business records between systems.

What this module and `crossdock.conformance` export is the public Python API. Everything else is internal and
may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crossdock.connectors.context import Context as Context
    from crossdock.connectors.protocols import Connector as Connector
    from crossdock.connectors.protocols import Source as Source
    from crossdock.connectors.protocols import Target as Target
    from crossdock.connectors.protocols import Writer as Writer
    from crossdock.connectors.reading import Chunk as Chunk
    from crossdock.connectors.reading import Fetcher as Fetcher
    from crossdock.connectors.reading import Floor as Floor
    from crossdock.connectors.reading import Note as Note
    from crossdock.connectors.reading import Reader as Reader
    from crossdock.connectors.reading import Scribe as Scribe
    from crossdock.connectors.reading import SourceRecord as SourceRecord
    from crossdock.connectors.records import source_record as source_record
    from crossdock.connectors.records import to_json as to_json
    from crossdock.connectors.scale import Scale as Scale
    from crossdock.connectors.scale import Transaction as Transaction
    from crossdock.connectors.settings import Execution as Execution
    from crossdock.connectors.settings import Extraction as Extraction
    from crossdock.connectors.settings import MatchingExecution as MatchingExecution
    from crossdock.connectors.settings import Profile as Profile
    from crossdock.connectors.settings import Writeback as Writeback
    from crossdock.connectors.writing import Held as Held
    from crossdock.connectors.writing import Outgoing as Outgoing
    from crossdock.connectors.writing import Sink as Sink
    from crossdock.errors import AlteredError as AlteredError
    from crossdock.errors import CrossdockError as CrossdockError
    from crossdock.errors import GoneError as GoneError
    from crossdock.errors import InDoubtError as InDoubtError
    from crossdock.errors import LoginError as LoginError
    from crossdock.errors import OutageError as OutageError
    from crossdock.errors import PermanentError as PermanentError
    from crossdock.errors import ThrottledError as ThrottledError
    from crossdock.errors import TransientError as TransientError
    from crossdock.keys import split_key as split_key
    from crossdock.mapping.conventions import Conventions as Conventions
    from crossdock.mapping.transformers import Transformer as Transformer

_EXPORTS = {
    "connectors.context": ("Context",),
    "connectors.protocols": ("Connector", "Source", "Target", "Writer"),
    "connectors.reading": ("Chunk", "Fetcher", "Floor", "Note", "Reader", "Scribe", "SourceRecord"),
    "connectors.records": ("source_record", "to_json"),
    "connectors.scale": ("Scale", "Transaction"),
    "connectors.settings": ("Execution", "Extraction", "MatchingExecution", "Profile", "Writeback"),
    "connectors.writing": ("Held", "Outgoing", "Sink"),
    "errors": (
        "AlteredError",
        "CrossdockError",
        "GoneError",
        "InDoubtError",
        "LoginError",
        "OutageError",
        "PermanentError",
        "ThrottledError",
        "TransientError",
    ),
    "keys": ("split_key",),
    "mapping.conventions": ("Conventions",),
    "mapping.transformers": ("Transformer",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}

if not TYPE_CHECKING:  # A type checker would take any name for an export.
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        """Imported on first use, because every command imports this package."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
