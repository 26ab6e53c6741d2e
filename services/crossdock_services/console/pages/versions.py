"""Earlier versions of a profile, a mapping or a job, and going back to one. Also renaming and deleting."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from crossdock.config.models import KINDS, Kind
from crossdock.operations import documents, editing, upkeep, versioning
from crossdock.runs.site import Site
from crossdock_services.console.callers import Admin, Form, TheSite, Viewer
from crossdock_services.console.pages import drafts
from crossdock_services.console.pages.drafts import Draft
from crossdock_services.console.pages.rendering import redirect, render

router = APIRouter()

ROWS = 25
Number = Annotated[int, Path(ge=1, le=2**31 - 1)]
Start = Annotated[int | None, Query(ge=1, le=2**31 - 1)]


async def _today(site: Site, kind: Kind, name: str) -> Draft:
    [last] = (await versioning.list_versions(site, kind, name, None, 1)).items
    return Draft(kind, name, 0 if last.action == "delete" else last.version)


async def _version_page(request: Request, site: Site, draft: Draft, number: int) -> Response:
    version = await versioning.show_version(site, draft.kind, draft.name, number)
    return render(request, "version.html", draft.status, draft=draft, version=version)


def _add_pages(kind: Kind) -> None:
    here = f"/{kind}s/{{name}}"

    @router.get(f"{here}/versions")
    async def list_versions(request: Request, site: TheSite, _: Viewer, name: str, start: Start = None) -> Response:
        versions = await versioning.list_versions(site, kind, name, start, ROWS)
        return render(request, "versions.html", draft=await _today(site, kind, name), versions=versions)

    @router.get(f"{here}/versions/{{number}}")
    async def show_version(request: Request, site: TheSite, _: Viewer, name: str, number: Number) -> Response:
        return await _version_page(request, site, await _today(site, kind, name), number)

    @router.post(f"{here}/versions/{{number}}")
    async def revert(request: Request, site: TheSite, _: Admin, name: str, number: Number, form: Form) -> Response:
        draft = await drafts.posted(site, kind, name, form)
        with draft.attempting():
            change = await editing.revert(
                site, kind, name, number, draft.ledger, is_remote=True, based_on=draft.version
            )
            return drafts.saved(change)
        return await _version_page(request, site, draft, number)

    @router.get(f"{here}/manage")
    async def manage(request: Request, site: TheSite, _: Admin, name: str) -> Response:
        found = await documents.show_document(site, kind, name)
        return render(request, "manage.html", draft=Draft(kind, name, found.version), new_name=name)

    @router.post(f"{here}/manage")
    async def rename_or_delete(request: Request, site: TheSite, _: Admin, name: str, form: Form) -> Response:
        draft, new = await _today(site, kind, name), form.get("name", name).strip()
        draft.ledger = drafts.LEDGER.get(form.get("ledger", ""))
        with draft.attempting():
            if form.get("do") == "delete":
                await upkeep.delete(site, kind, name)
                return redirect(f"/{kind}s", f"Deleted the {kind} {name}.")
            await upkeep.rename(site, kind, name, new, draft.ledger, is_remote=True)
            return redirect(
                f"/{kind}s/{new}", f"Renamed {name} to {new}. Rename it in your files too, if it is in any."
            )
        return render(request, "manage.html", draft.status, draft=draft, new_name=new[:200])


for each in KINDS:
    _add_pages(each)
