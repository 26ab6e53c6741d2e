"""A profile that is pointed at another system, where the ledger's ids and the stored tokens do not belong."""

from typing import Literal

from crossdock import urls
from crossdock.config.models import Document, Entry
from crossdock.connectors.registry import find_connector
from crossdock.errors import Problem
from crossdock.operations.forgetting import forget_lane
from crossdock.operations.vetting import Draft
from crossdock.store import audit, configuration, cursors, gates, ledger
from crossdock.store.database import Db

Choice = Literal["keep", "forget"] | None

CHOOSE = (
    "this is a new address, and the ledger holds ids from the old one. If it is the same system, apply with "
    "--keep-ledger. If it is another, apply with --forget-ledger, and the next runs fill it as first runs do."
)
CHOOSE_OVER_HTTP = CHOOSE.replace("--keep-ledger", "ledger=keep").replace("--forget-ledger", "ledger=forget")
TOKENS_LEFT = (
    "the tokens that were stored for the old address are dropped. If its server has replaced the profile's "
    "refresh token, the profile needs a new one."
)


async def guard(db: Db, entry: Entry, choice: Choice, *, is_remote: bool, dry_run: bool) -> list[Problem]:
    new = of(entry.document)
    id, old = await configuration.address(db, entry.name) or (0, new)
    if old == new or choice == "keep":
        return []
    lanes = await configuration.lanes_to(db, id)
    if choice is None and await ledger.has_target_ids(db, lanes):
        key = next(key for key in new if new[key] != old.get(key))
        return [Problem(("profiles", entry.name, key), CHOOSE_OVER_HTTP if is_remote else CHOOSE, entry.file)]
    if choice == "forget" and lanes and not dry_run:
        forgotten = sum([await forget_lane(db, lane) for lane in lanes])
        for lane in lanes:
            await cursors.reset_lane(db, lane)
        await audit.note(db, "forget", f"profile {entry.name}", f"count {forgotten}; it has a new address")
    return []


async def leave_tokens(db: Db, draft: Draft, *, is_remote: bool, dry_run: bool) -> list[Problem]:
    """Whoever has the command has the key too, and so need not lose a refresh token over a move."""
    if not is_remote or not draft.stored or not draft.moves or not await gates.tokens(db, draft.stored.id):
        return []
    if not dry_run:
        await gates.save_tokens(db, draft.stored.id, None)
    return [Problem(("profiles", draft.entry.name), TOKENS_LEFT, draft.entry.file)]


def of(profile: Document) -> Document:
    """A new password, or https in place of http, is no new address."""
    keys = find_connector(profile["connector"]).profile.address_keys
    return {"connector": profile["connector"].strip().lower(), **{key: _place(profile.get(key)) for key in keys}}


def _place(value: object) -> object:
    is_url = isinstance(value, str) and "://" in value and urls.is_well_formed(value)
    return urls.place(str(value)).rstrip("/") if is_url else value
