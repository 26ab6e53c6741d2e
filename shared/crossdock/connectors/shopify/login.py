"""The token that each request carries: the profile's own, or one that is issued for the app's credentials."""

from functools import partial
from typing import Any
from urllib.parse import urlencode

import msgspec

from crossdock.connectors.http.auth import fixed
from crossdock.connectors.http.client import Client, Identity
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.logins import Grant, SharedLogin, fingerprint
from crossdock.connectors.http.messages import Request
from crossdock.connectors.http.oauth import FORM, Issued
from crossdock.connectors.shopify.profile import ShopifyProfile
from crossdock.errors import LoginError, TransientError

HEADER = "x-shopify-access-token"
ADVICE = 'Check the profile\'s "shop", "clientId" and "clientSecret", and that the app is installed in that shop.'


def identity(profile: ShopifyProfile, client: Client) -> Identity:
    if profile.access_token:
        return fixed(client, HEADER, profile.access_token.get_secret_value())
    assert profile.client_secret
    client.mask.add(secret := profile.client_secret.get_secret_value())
    form = {"grant_type": "client_credentials", "client_id": profile.client_id, "client_secret": secret}
    request = Request("POST", "/admin/oauth/access_token", urlencode(form).encode(), FORM)
    account = fingerprint(profile.base, profile.client_id)
    return SharedLogin(client, account, fingerprint(secret), partial(_grant, client, request))


async def _grant(client: Client, request: Request, _: dict[str, Any]) -> Grant:
    reply = await client.exchange(request)
    if reply.status >= 300:
        if isinstance(error := client.failure(request, reply), TransientError):
            raise error
        raise LoginError(f"Shopify gave no token. {client.told(request, reply)} {ADVICE}")
    try:
        issued = msgspec.json.decode(Document.of(client, request, reply).text, type=Issued)
    except msgspec.DecodeError:
        issued = Issued("")
    if not (token := issued.access_token.strip()) or not token.isprintable():
        raise LoginError(f"{client.title(request, reply)} answered without an access_token. {ADVICE}")
    return Grant({HEADER: token}, [token], issued.seconds)
