"""Finds connectors through the entry-point group `crossdock.connectors`."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points

from crossdock.connectors.protocols import Connector
from crossdock.errors import UsageError, suggest


@cache
def installed() -> dict[str, EntryPoint]:
    return {each.name: each for each in entry_points(group="crossdock.connectors")}


def find_connector(name: str) -> Connector:
    if not (entry := installed().get(name.strip().lower())):
        raise UsageError(f'there is no connector "{name}". {suggest(name, installed())}')
    connector: Connector = entry.load()
    return connector
