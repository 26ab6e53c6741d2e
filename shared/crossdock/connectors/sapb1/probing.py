"""Tries each way into the company that a profile names."""

from crossdock.connectors.context import Context
from crossdock.connectors.database import opening
from crossdock.connectors.sapb1.profile import SapProfile
from crossdock.connectors.sapb1.reading.database import DatabaseRoute
from crossdock.connectors.sapb1.session import ServiceLayer


async def probe(profile: SapProfile, context: Context) -> str:
    answers = []
    if profile.base_url:
        async with ServiceLayer(profile, context) as sap:
            version = await sap.try_login()
        answers.append(" ".join(filter(None, ("SAP Business One", version, f"with company {profile.company_db}"))))
    if profile.database:
        answers.append(await opening.probe(profile.database, context))
        await DatabaseRoute(profile.database, context).check()
    return ", and ".join(answers)
