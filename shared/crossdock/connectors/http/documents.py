"""A successful reply as JSON. One of another shape than expected is an error, and never an empty answer."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from crossdock.connectors.http import rawjson
from crossdock.connectors.http.client import Client
from crossdock.connectors.http.messages import Reply, Request
from crossdock.connectors.http.reasons import reason_in
from crossdock.errors import InDoubtError, PermanentError, suggest
from crossdock.mapping import paths

QUOTED_BYTES = 256 * 1024


@dataclass(frozen=True, repr=False)
class Document:
    client: Client
    request: Request
    reply: Reply
    text: bytes
    """Null for a 204."""

    @classmethod
    async def get(cls, client: Client, request: Request) -> Self:
        return cls.of(client, request, await client.send(request))

    @classmethod
    def of(cls, client: Client, request: Request, reply: Reply) -> Self:
        if reply.flaw:
            raise type(reply.flaw)(f"The reply to {client.title(request, reply)} {reply.flaw}")
        document = cls(client, request, reply, rawjson.NULL if reply.status == 204 else json_in(reply))
        if document.text != rawjson.NULL and not document.text.startswith((b"{", b"[")):
            raise document.not_json()
        return document

    def at(self, steps: Sequence[str]) -> bytes | None:
        try:
            return rawjson.at(self.text, steps)
        except ValueError as cause:
            raise self._unreadable(cause) from None

    def list_at(self, steps: Sequence[str], setting: str) -> list[bytes]:
        """A null list is an empty one."""
        found = rawjson.NULL if self.reply.status == 204 else self.at(steps)
        if found == rawjson.NULL:
            self.check_for_errors()
            return []
        try:
            elements = rawjson.members(found or b"")
        except ValueError as cause:
            raise self._unreadable(cause) from None
        if not isinstance(elements, list):
            raise self.lacks("list", steps, setting)
        return elements

    def check_for_errors(self) -> None:
        """For a reply that lacks its data."""
        if tells_of_errors(self.text):
            raise self.error(f"holds an error in place of its data. It says: {self._said()}.")

    def lacks(self, what: str, steps: Sequence[str], setting: str) -> PermanentError:
        if not steps:
            return self.error(f'is not a {what}. {self._hint(steps)} Set "{setting}" to the path of the {what}.')
        return self.error(f'has no {what} at "{paths.join(steps)}". {self._hint(steps)} Correct "{setting}".')

    def error(self, flaw: str) -> PermanentError:
        """The flaw continues a sentence that starts with the reply."""
        return PermanentError(f"The reply to {self.client.title(self.request, self.reply)} {flaw}")

    def _hint(self, steps: Sequence[str]) -> str:
        """Of the deepest part of the reply that the path reaches."""
        depth = next(depth for depth in range(len(steps), -1, -1) if self.at(steps[:depth]) is not None)
        with suppress(ValueError):
            if isinstance(found := rawjson.members(self.at(steps[:depth]) or b""), dict) and found:
                if found.keys() & {"error", "errors", "message"}:
                    return f"It says: {self._said()}."
                return self.client.mask.quote(suggest("".join(steps[depth : depth + 1]), found))
        return f"It says: {self._said()}."

    def _said(self) -> str:
        start = replace(self.reply, body=self.reply.body[:QUOTED_BYTES])
        return self.client.mask.quote(reason_in(start)).rstrip(".") or "nothing"

    def _unreadable(self, cause: ValueError) -> PermanentError:
        return self.error(str(cause)) if isinstance(cause, rawjson.PastLimit) else self.not_json()

    def not_json(self) -> PermanentError:
        kind = "a web page, perhaps to log in on, and not JSON" if self.reply.is_web_page else "not a JSON document"
        return self.error(f'is {kind}. It says: {self._said()}. Check the request, "baseUrl" and the credentials.')


async def send_write(client: Client, request: Request) -> Reply:
    """A write needs no JSON in reply, but a gateway's login page comes with 200 too."""
    reply = await client.send(request)
    if reply.status == 200 and reply.is_web_page:
        raise InDoubtError(str(Document(client, request, reply, b"").not_json()))
    return reply


def tells_of_errors(text: bytes) -> bool:
    """Some APIs fail with status 200."""
    return any(rawjson.value_at(text, [name]) for name in ("error", "errors"))


def json_in(reply: Reply) -> bytes:
    """Unchecked, in UTF-8. A reply that names another charset is often UTF-8 all the same."""
    body = b"" if reply.flaw else reply.body
    if reply.charset not in ("utf-8", "utf8") and (b"\0" in body[:4] or not _is_utf8(body)):
        body = reply.text().encode(errors="replace")
    return body.removeprefix(b"\xef\xbb\xbf").strip()


def _is_utf8(body: bytes) -> bool:
    try:
        body.decode()
    except UnicodeDecodeError:
        return False
    return True
