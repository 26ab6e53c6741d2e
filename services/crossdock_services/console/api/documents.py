"""Reading the stored configuration."""

from typing import Annotated

from pydantic import Field

from crossdock.operations.documents import NamedDocument, list_documents, show_document
from crossdock.runs.site import Site
from crossdock_services.console.api.routes import Routes

Name = Annotated[str, Field(description="Its name.")]

routes = Routes("Configuration")


@routes.get("/profiles", "viewer")
async def list_profiles(site: Site) -> list[NamedDocument]:
    """List the profiles, by name."""
    return await list_documents(site, "profile")


@routes.get("/profiles/{name}", "viewer")
async def show_profile(site: Site, name: Name) -> NamedDocument:
    """Show one profile."""
    return await show_document(site, "profile", name)


@routes.get("/mappings", "viewer")
async def list_mappings(site: Site) -> list[NamedDocument]:
    """List the mappings, by name."""
    return await list_documents(site, "mapping")


@routes.get("/mappings/{name}", "viewer")
async def show_mapping(site: Site, name: Name) -> NamedDocument:
    """Show one mapping."""
    return await show_document(site, "mapping", name)


@routes.get("/jobs", "viewer")
async def list_jobs(site: Site) -> list[NamedDocument]:
    """List the jobs, by name."""
    return await list_documents(site, "job")


@routes.get("/jobs/{name}", "viewer")
async def show_job(site: Site, name: Name) -> NamedDocument:
    """Show one job."""
    return await show_document(site, "job", name)
