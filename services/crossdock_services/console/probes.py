"""What monitoring asks for, without a key."""

from fastapi import APIRouter

from crossdock_services.console.callers import TheSite

router = APIRouter(include_in_schema=False)


@router.get("/healthz")
async def health(site: TheSite) -> dict[str, str]:
    async with site.store.connection() as db:
        await db.execute("select")
    await site.broker.declare()
    return {"status": "ok"}
