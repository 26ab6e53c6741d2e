"""Opens a step's source and target. Profiles are read afresh, so a corrected password counts at once."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass

from crossdock.checking import parse
from crossdock.config.credentials import with_secrets
from crossdock.connectors.context import LocalContext
from crossdock.connectors.filing import AppendTarget
from crossdock.connectors.protocols import Connector
from crossdock.connectors.reading import Reader
from crossdock.connectors.registry import find_connector
from crossdock.connectors.settings import Execution, Extraction, Profile
from crossdock.connectors.writing import Delivery
from crossdock.errors import ConfigurationError, PermanentError
from crossdock.runs.site import Site
from crossdock.runs.step import Step
from crossdock.store import configuration
from crossdock.store.configuration import Stored
from crossdock.store.database import Db


@dataclass(frozen=True)
class Reading:
    extraction: Extraction
    reader: AbstractAsyncContextManager[Reader]


@dataclass(frozen=True)
class Writing:
    execution: Execution
    target: AppendTarget


async def reading(site: Site, db: Db, step: Step) -> Reading:
    connector, profile = unlock(site, await configuration.by_id(db, "profile", step.source_id))
    if not connector.source:
        raise PermanentError(f"The job's source has become a {profile.connector} profile, which cannot be read.")
    extraction = parse(connector.source.extraction, step.mapping.extraction)
    return Reading(
        extraction, connector.source.open(profile, extraction, step.plan.source_paths, LocalContext(profile))
    )


async def writing(site: Site, db: Db, step: Step) -> Writing:
    connector, profile = unlock(site, await configuration.by_id(db, "profile", step.target_id))
    if not connector.target:
        raise PermanentError(f"The job's target has become a {profile.connector} profile, which cannot be written.")
    execution = parse(connector.target.execution, step.mapping.execution)
    delivery = Delivery(step.run_id, step.started_at, step.entity_type, step.plan.payload_shape)
    return Writing(execution, connector.target.make(profile, execution, delivery))


def unlock(site: Site, stored: Stored) -> tuple[Connector, Profile]:
    connector = find_connector(stored.document["connector"])
    document = with_secrets(stored.document, site.settings.secrets_dir)
    try:
        return connector, parse(connector.profile, document | site.vault.open(stored.credentials, stored.name))
    except ConfigurationError as error:
        raise ConfigurationError(each.under("profiles", stored.name) for each in error.problems) from None
