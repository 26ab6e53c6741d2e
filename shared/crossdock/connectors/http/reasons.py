"""What a server says in a reply, as text for a person."""

from contextlib import suppress
from typing import Any

from crossdock import exactjson
from crossdock.connectors.http.messages import Reply

TELLING = ("error", "message", "error_description", "title", "detail", "description", "errors", "value")


def reason_in(reply: Reply) -> str:
    """Neither masked nor trimmed."""
    text = reply.text().removeprefix("\ufeff").strip()
    if text.startswith("<"):
        return _from_markup(text)
    with suppress(*exactjson.UNREADABLE):
        return _from_json(exactjson.decode(text))
    return text


def _from_json(value: Any) -> str:
    """The message first, and then the rest, which often names the field at fault."""
    if isinstance(value, list):
        return "; ".join(filter(None, map(_from_json, value)))
    if not isinstance(value, dict):
        return value if isinstance(value, str) else "" if value is None else exactjson.spell(value).decode()
    said = {name: text for name, each in value.items() if (text := _from_json(each))}
    first = [said.pop(name) for name in TELLING if name in said]
    rest = [f"{name}: {text}" for name, text in said.items() if not (first and name == "status")]
    return "; ".join([*first, *rest])


def _from_markup(text: str) -> str:
    from lxml import etree

    page = etree.fromstring(text.encode(errors="replace"), etree.HTMLParser(encoding="utf-8", remove_comments=True))
    if page is None:
        return ""
    etree.strip_elements(page, "script", "style", "svg", with_tail=False)
    return " ".join(dict.fromkeys(piece.strip() for piece in page.itertext()))
