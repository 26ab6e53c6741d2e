"""The pages."""

from fastapi import APIRouter

from crossdock_services.console.pages import (
    access,
    assets,
    jobform,
    letters,
    mappings,
    overview,
    profiles,
    runs,
    signing,
    versions,
)

router = APIRouter(include_in_schema=False)
router.include_router(assets.router)
router.include_router(signing.router)
router.include_router(overview.router)
router.include_router(runs.router)
router.include_router(letters.router)
router.include_router(access.router)
router.include_router(profiles.router)
router.include_router(mappings.router)
router.include_router(jobform.router)
router.include_router(versions.router)
