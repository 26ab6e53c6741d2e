"""Hides credentials that a source has put into its records, where those are shown. What is delivered stays whole."""

from collections.abc import Callable
from contextlib import suppress

from crossdock import exactjson
from crossdock.config.credentials import HIDDEN, with_secrets
from crossdock.config.keeping import leaves
from crossdock.errors import CrossdockError
from crossdock.runs import systems
from crossdock.runs.site import Site
from crossdock.store import configuration
from crossdock.store.database import Db

# A shorter one, or a number, could be a record's own value.
SHORTEST = 12
SECRET_WORDS = ("key", "token", "secret", "password", "authorization")


async def hiding(site: Site, db: Db, job: str | None) -> Callable[[str], str]:
    """Gives a function over JSON text."""
    secrets = []
    with suppress(CrossdockError):  # What cannot be opened here cannot be recognized.
        stored = await configuration.find(db, "job", job or "")
        source = await configuration.find(db, "profile", stored.document["source"])
        document = systems.unsealed(site, source)
        for steps, value in leaves(document).items():
            if steps[-1].lower().endswith(SECRET_WORDS):
                secrets.append(with_secrets(value, site.settings.secrets_dir).strip().rpartition(" ")[2])
    spelled = [exactjson.encode(it).decode()[1:-1] for it in secrets if len(it) >= SHORTEST and not it.isdecimal()]

    def hidden(text: str) -> str:
        for each in spelled:
            text = text.replace(each, HIDDEN).replace(each.replace("/", "\\/"), HIDDEN)
        return text

    return hidden
