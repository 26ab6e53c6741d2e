"""What Crossdock remembers between runs: cursors, and the ledger."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from crossdock.broker.triggers import Keys
from crossdock.connectors.settings import Text
from crossdock.models import Model
from crossdock.operations import cursors, forgetting, history, restores
from crossdock.operations.history import RecordReport, Sighting
from crossdock.runs.reports import Report
from crossdock.runs.site import Site
from crossdock_services.console.api.reading import Choice, JobName
from crossdock_services.console.api.routes import Routes

Cursors = dict[str, str | None]
MappingName = Annotated[str, Field(description="The name of one of the job's mappings.")]

routes = Routes("Cursors and records")


class CursorRequest(Model):
    value: Annotated[Text, Field(max_length=200)]
    """A number, a date or an ISO 8601 time, as text. A time without a zone is UTC."""


class RecordQuery(Choice):
    key: Text
    """The record's key at the source. A composite key is a JSON array."""


class FindQuery(Choice):
    id: Text
    """A key at a source, or an id at a target."""


class ForgetRequest(Choice):
    """It needs `keys` or `all`."""

    mapping: str | None = None
    """Only this mapping's."""
    keys: Keys | None = None
    """Only these records."""
    all: Annotated[bool, Field(strict=True)] = False
    """Every record."""

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not (self.keys or self.all):
            raise ValueError('Say which records to forget: some by "keys", or "all": true.')
        return self


class Forgotten(Report, frozen=True):
    forgotten: int


class Accepted(Report, frozen=True):
    accepted: list[str]


@routes.get("/jobs/{job}/cursors", "viewer")
async def show_cursors(site: Site, job: JobName) -> Cursors:
    """Show each mapping's cursor."""
    return await cursors.show_cursors(site, job)


@routes.put("/jobs/{job}/cursors/{mapping}", "admin")
async def set_cursor(site: Site, job: JobName, mapping: MappingName, body: CursorRequest) -> Cursors:
    """Make the next run read what has changed since this value."""
    await cursors.set_cursor(site, job, mapping, body.value)
    return await cursors.show_cursors(site, job)


@routes.delete("/jobs/{job}/cursors/{mapping}", "admin")
async def reset_cursor(site: Site, job: JobName, mapping: MappingName) -> Cursors:
    """Make the next run read one mapping as a first run does. What is unchanged is still not sent again."""
    await cursors.reset_cursors(site, job, mapping)
    return await cursors.show_cursors(site, job)


@routes.delete("/jobs/{job}/cursors", "admin")
async def reset_cursors(site: Site, job: JobName) -> Cursors:
    """Reset the cursors of all the job's mappings."""
    await cursors.reset_cursors(site, job, None)
    return await cursors.show_cursors(site, job)


@routes.get("/jobs/{job}/records", "viewer")
async def show_record(site: Site, job: JobName, query: RecordQuery) -> list[RecordReport]:
    """Show a record's latest outcome in each of a job's mappings."""
    return await history.record(site, job, query.key)


@routes.get("/records", "viewer")
async def find_records(site: Site, query: FindQuery) -> list[Sighting]:
    """Find records of any job by source key or target id: the latest 100."""
    return await history.find_records(site, query.id)


@routes.post("/jobs/{job}/ledger/forget", "admin", refuses=[409])
async def forget_records(site: Site, job: JobName, body: ForgetRequest) -> Forgotten:
    """Forget target ids and what was delivered, as after the target has been emptied.

    Each record is created again when it is next read, unless the mapping finds it at the target. The cursors stay.
    """
    return Forgotten(await forgetting.forget(site, job, body.mapping, body.keys))


@routes.post("/jobs/{job}/restore/accept", "admin")
async def accept_restore(site: Site, job: JobName) -> Accepted:
    """Let a job deliver again to a target that cannot be searched, after Crossdock's database has been restored."""
    return Accepted(await restores.accept(site, job))
