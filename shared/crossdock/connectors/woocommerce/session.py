"""The client for one shop."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote, urlencode

from crossdock.connectors.context import Context
from crossdock.connectors.http import rawjson
from crossdock.connectors.http.addresses import is_within
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.documents import Document, json_in
from crossdock.connectors.http.messages import Reply, Request
from crossdock.connectors.http.outlines import not_json_outline
from crossdock.connectors.http.writes import send_write
from crossdock.connectors.records import to_json
from crossdock.connectors.woocommerce.profile import WooCommerceProfile
from crossdock.connectors.woocommerce.proofs import proofs_for
from crossdock.connectors.woocommerce.refusals import (
    NO_API,
    STRAY_OUTPUT,
    ShopError,
    classed,
    lacks_permission,
    reason_of,
)
from crossdock.errors import CrossdockError, InDoubtError, PermanentError

# What PHP prints where display_errors is on, as HTML or as text. After these, unlike a fatal error, it goes on.
_NOTICES = re.compile(
    rb"(?:\s*+(?:<br />\s*+)?(?:<b>)?(?:Warning|Notice|Deprecated|Strict Standards)(?:</b>)?: "
    rb".{1,4000}? on line (?:<b>)?\d++(?:</b><br />)?)++\s*+(?=[\[{])",
    re.DOTALL,
)


def query(path: str, **parameters: object) -> Request:
    given = {name: value for name, value in parameters.items() if value is not None}
    return Request("GET", f"{path}?{urlencode(given, quote_via=quote, errors='replace')}" if given else path)


def listed(page: Document) -> list[bytes]:
    if not page.text.startswith(b"["):
        page.check_for_errors()
        raise page.error(f"is not a list. {NO_API}")
    return page.list_at([], "baseUrl")


class Shop(Client):
    def __init__(self, profile: WooCommerceProfile, context: Context) -> None:
        super().__init__(profile, context, {"cache-control": "no-cache"})
        self._proofs = proofs_for(profile, self.mask)
        self.prints_notices = False
        self._chosen: int | None = 0 if len(self._proofs) == 1 else None

    async def send(self, request: Request) -> Reply:
        chosen = await self._choice()
        reply = await self.exchange(request, self._proofs[chosen])
        if reply.status == 401 and len(self._proofs) > 1 and not lacks_permission(reply):
            second = await self.exchange(request, self._proofs[1 - chosen])
            if second.status != 401 or lacks_permission(second):
                reply = second
                await self._choose(1 - chosen)
        if notices := _NOTICES.match(reply.body):
            reply, self.prints_notices = replace(reply, body=reply.body[notices.end() :]), True
        if reply.status >= 300:
            raise self.failure(request, reply)
        if not reply.flaw and (text := json_in(reply)) and not text.startswith((b"{", b"[")):
            raise self._not_json(request, reply)
        return reply

    def _not_json(self, request: Request, reply: Reply) -> CrossdockError:
        """With plain permalinks, WordPress answers any address of the API with its home page."""
        kind, advice = ("a web page", NO_API) if reply.is_web_page else ("not JSON", STRAY_OUTPUT)
        told = f"The reply to {self.title(request, reply)} is {kind}. {self.mask.quote(not_json_outline(reply))}"
        return (InDoubtError if request.writes else PermanentError)(f"{told} {advice}")

    async def _choice(self) -> int:
        """Workers share it, or under a tight allowance each would spend its turn on the proof that is refused."""
        if self._chosen is None:
            async with self.context.login() as login:
                self._chosen = int(login.value == {"proof": 1})
        return self._chosen

    async def _choose(self, chosen: int) -> None:
        self._chosen = chosen
        async with self.context.login() as login:
            await login.save({"proof": chosen})

    def failure(self, request: Request, reply: Reply) -> CrossdockError:
        usual, is_own = super().failure(request, reply), is_within(reply.url, self.base_url)
        return classed(usual, request, reply, self.told(request, reply)) if is_own else usual

    def told(self, request: Request, reply: Reply) -> str:
        if reason := reason_of(json_in(reply)):
            return f"{self.title(request, reply)} answered {reply.status}: {self.mask.quote(reason)}."
        return super().told(request, reply)

    async def one(self, path: str, **parameters: object) -> bytes | None:
        """None for a record that is not there, or is in the trash, where lists do not show it either."""
        try:
            answer = await Document.get(self, query(path, **parameters))
        except ShopError as error:
            if error.is_not_found:
                return None
            raise
        if answer.at(["id"]) is None:
            raise answer.error(f"is not a record. {NO_API}")
        return None if rawjson.value_at(answer.text, ["status"]) == "trash" else answer.text

    async def write(self, method: str, path: str, body: Mapping[str, Any], expected: str | None = "id") -> bytes:
        """Returns the reply, which has the expected field. A plug-in can garble that of a write that was made."""
        request = Request(method, path, to_json(body), writes=True)
        reply = await send_write(self, request)
        try:
            answer = Document.of(self, request, reply)
            if expected and answer.at([expected]) is None:
                answer.check_for_errors()
                raise answer.error(f'has no "{expected}". {NO_API}')
        except CrossdockError as error:
            raise InDoubtError(str(error)) from None
        return answer.text
