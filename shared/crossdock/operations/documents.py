"""The stored profiles, mappings and jobs, as anyone may see them."""

from crossdock.config.models import Document, Kind
from crossdock.runs.reports import Report
from crossdock.runs.site import Site
from crossdock.store import configuration


class NamedDocument(Report, frozen=True):
    name: str
    document: Document
    """As in a configuration file, with `***` in the place of each credential."""


async def list_documents(site: Site, kind: Kind) -> list[NamedDocument]:
    async with site.store.connection() as db:
        return [NamedDocument(it.name, it.document) for it in await configuration.each(db, kind)]


async def show_document(site: Site, kind: Kind, name: str) -> NamedDocument:
    async with site.store.connection() as db:
        return NamedDocument(name, (await configuration.find(db, kind, name)).document)
