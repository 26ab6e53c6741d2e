"""The pages."""

from fastapi import APIRouter

from crossdock_services.console.pages import assets, signing

router = APIRouter(include_in_schema=False)
router.include_router(assets.router)
router.include_router(signing.router)
