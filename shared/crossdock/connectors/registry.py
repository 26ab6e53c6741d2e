"""Finds connectors through the entry-point group `crossdock.connectors`. A broken one harms no other."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from crossdock.connectors.protocols import Connector
from crossdock.connectors.settings import Execution, Extraction, Profile, Writeback
from crossdock.errors import UsageError, suggest
from crossdock.models import Model

OWN_PACKAGE = "crossdock"


@cache
def installed() -> dict[str, list[EntryPoint]]:
    """All that is offered under each name. Nothing is imported."""
    offers: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group="crossdock.connectors"):
        offers.setdefault(entry.name.lower(), []).append(entry)
    return offers


def find_connector(name: str) -> Connector:
    if not (offers := installed().get(name.strip().lower())):
        raise UsageError(f'there is no connector "{name}". {suggest(name, installed())}')
    if len({entry.value for entry in offers}) > 1:
        raise UsageError(_contested(offers))
    return _load(offers[0])


def usable() -> dict[str, Connector]:
    """Without the broken ones. `validate` tells whoever names one of those what is wrong."""
    connectors = {}
    for name in sorted(installed()):
        with suppress(UsageError):
            connectors[name] = find_connector(name)
    return connectors


def models_of(connector: Connector) -> Iterator[tuple[type[Model], type[Model]]]:
    """Each of its settings models, and the class that it must extend."""
    yield connector.profile, Profile
    if source := connector.source:
        yield source.extraction, Extraction
        yield from [(source.writer.writeback, Writeback)] if source.writer else []
    if connector.target:
        yield connector.target.execution, Execution


def _package(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module


def _contested(offers: list[EntryPoint]) -> str:
    name, packages = offers[0].name.lower(), {_package(entry) for entry in offers}
    others = " and ".join(sorted(packages - {OWN_PACKAGE}))
    if OWN_PACKAGE in packages:
        return f'"{name}" is a built-in connector, and {others} takes its name. Uninstall it or rename its entry point.'
    return f'the connector "{name}" is offered by {others}. Uninstall all but one.'


@cache
def _load(entry: EntryPoint) -> Connector:
    try:
        loaded = entry.load()
        if not isinstance(loaded, Connector):
            raise TypeError("it is not an instance of crossdock.Connector")
        if _package(entry) != OWN_PACKAGE:  # Building every model would slow each command down.
            _check_models(loaded)
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0].rstrip(".")
        raise UsageError(
            f'the connector "{entry.name}" ({entry.value}) cannot be loaded: {cause}. '
            f"Repair or reinstall the package {_package(entry)}."
        ) from None
    return loaded


def _check_models(connector: Connector) -> None:
    for model, base in models_of(connector):
        if not (isinstance(model, type) and issubclass(model, base)):
            raise TypeError(f"its {base.__name__.lower()} is not a subclass of crossdock.{base.__name__}")
        model.model_rebuild()
        model.model_json_schema()
