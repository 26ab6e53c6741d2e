"""Names the stored profiles that this release treats more strictly than they may expect."""

from collections.abc import Iterator

from crossdock.connectors.database import verification
from crossdock.connectors.database.settings import SqlProfile
from crossdock.errors import ConfigurationError, CrossdockError
from crossdock.runs import systems
from crossdock.runs.site import Site
from crossdock.store import configuration
from crossdock.store.configuration import Stored


async def of_profiles(site: Site) -> list[str]:
    async with site.store.connection() as db:
        profiles = await configuration.each(db, "profile")
    return [notice for stored in profiles for notice in _of_profile(site, stored)]


def _of_profile(site: Site, stored: Stored) -> Iterator[str]:
    try:
        profile = systems.unlock(site, stored)[1]
    except ConfigurationError as error:
        yield from map(str, error.problems)
        return
    except CrossdockError:  # Its secret, its key or its connector may be on other machines only.
        return
    database = profile if isinstance(profile, SqlProfile) else getattr(profile, "database", None)
    if not isinstance(database, SqlProfile):
        return
    url, system, place = database.url.get_secret_value(), database.system, f"profiles.{stored.name}.url"
    if flaw := verification.contradiction(url, system):
        yield f"{place}: {flaw}"
    elif (needed := verification.required(url, system)) and needed.is_implied:
        yield (
            f"{place}: its database is on another machine, so it must show a certificate that a public authority has "
            f"signed. {verification.advice(url, system)}"
        )
