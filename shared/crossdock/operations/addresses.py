"""Guards the ledger against a profile that is pointed at another system, where its ids would be other records'."""

from typing import Literal

from crossdock import urls
from crossdock.config.models import Document, Entry
from crossdock.connectors.registry import find_connector
from crossdock.errors import Problem
from crossdock.operations.forgetting import forget_lane
from crossdock.store import configuration, cursors, ledger
from crossdock.store.database import Db

Choice = Literal["keep", "forget"] | None

CHOOSE = (
    "this is a new address, and the ledger holds ids from the old one. If it is the same system, apply with "
    "--keep-ledger. If it is another, apply with --forget-ledger, and the next runs fill it as first runs do."
)


async def guard(db: Db, entry: Entry, choice: Choice, *, dry_run: bool) -> list[Problem]:
    new = of(entry.document)
    id, old = await configuration.address(db, entry.name) or (0, new)
    if old == new or choice == "keep":
        return []
    lanes = await configuration.lanes_to(db, id)
    if choice is None and await ledger.has_target_ids(db, lanes):
        key = next(key for key in new if new[key] != old.get(key))
        return [Problem(("profiles", entry.name, key), CHOOSE, entry.file)]
    for lane in lanes if choice == "forget" and not dry_run else ():
        await forget_lane(db, lane)
        await cursors.reset_lane(db, lane)
    return []


def of(profile: Document) -> Document:
    """A new password, or https in place of http, is no new address."""
    keys = find_connector(profile["connector"]).profile.address_keys
    return {"connector": profile["connector"].strip().lower(), **{key: _place(profile.get(key)) for key in keys}}


def _place(value: object) -> object:
    is_url = isinstance(value, str) and "://" in value and urls.is_well_formed(value)
    return urls.place(str(value)).rstrip("/") if is_url else value
