"""Reads ids from a target's replies. A reply that is not understood is never taken for "no such record"."""

import re
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from typing import Any
from urllib.parse import unquote, urlsplit

from crossdock.connectors.http import rawjson
from crossdock.connectors.http.addresses import resolved
from crossdock.connectors.http.documents import Document
from crossdock.connectors.http.messages import Reply
from crossdock.connectors.writing import Held
from crossdock.errors import PermanentError
from crossdock.mapping import paths
from crossdock.mapping.admission import key_flaw, key_of, key_part

# One record of a reply, and its id.
Hit = tuple[Document, str]

_BLANK = re.compile(rb'null|\[\s*\]|\{\s*(?:"[^"]*"\s*:\s*null\s*,?\s*)*+\}')


def id_at(text: bytes, steps: Sequence[str]) -> str | None:
    value = rawjson.value_at(text, steps)
    found = None if isinstance(value, bool) else key_of({"id": value}, ["id"])
    return None if key_flaw(found) else found


def id_in_location(reply: Reply) -> str | None:
    """Only of an address within the collection that was written to. Another may be that of a job in a queue."""
    if reply.status == 202 or not (url := resolved(reply.headers.get("location", ""), reply.url)):
        return None
    parent, _, last = urlsplit(url).path.rstrip("/").rpartition("/")
    collection = urlsplit(reply.url).path.rstrip("/").rpartition("/")[2]
    is_member = parent.endswith(f"/{collection}") and not key_flaw(unquote(last))
    return unquote(last) if is_member else None


def hits_in(answer: Document, found_id: str | None) -> list[Hit]:
    steps = paths.split(found_id or ("0.id" if answer.text.startswith(b"[") else "id"))
    position = next((at for at, step in enumerate(steps) if paths.is_position(step)), None)
    if any(_is_blank(answer.at(steps[:depth])) for depth in range(len(steps) if position is None else position + 1)):
        answer.check_for_errors()
        return []
    if position is None:
        return _one_hit(answer, steps)
    hits = []
    for index, element in enumerate(answer.list_at(steps[:position], "foundId")):
        inner = steps[position + 1 :]
        if not (found := id_at(element, inner)):
            raise answer.lacks("id", [*steps[:position], str(index), *inner], "foundId")
        hits.append((replace(answer, text=rawjson.at(element, inner[:-1]) or element), found))
    return hits


def _is_blank(text: bytes | None) -> bool:
    """Null, an empty list, or an object that holds no value, such as {} or {"id": null}."""
    return bool(text and _BLANK.fullmatch(text))


def _one_hit(answer: Document, steps: list[str]) -> list[Hit]:
    if not (found := id_at(answer.text, steps)):
        raise answer.lacks("id", steps, "foundId")
    return [(replace(answer, text=answer.at(steps[:-1]) or answer.text), found)]


def matching(hits: list[Hit], payload: dict[str, Any], match: Sequence[str]) -> list[Held]:
    wanted = {path: key_part(payload, path) for path in match}
    if empty := [path for path, value in wanted.items() if value in (None, "")]:
        raise PermanentError(f'"{empty[0]}" is null or empty, so it cannot be matched. Give it a value at the source.')
    return [
        Held(found, rawjson.value_at(hit.text))
        for hit, found in hits
        if all(_are_equal(value, _value(hit, path, len(payload) == 1)) for path, value in wanted.items())
    ]


def _value(hit: Document, path: str, is_wrapped: bool) -> Any:
    """A payload such as {"product": {…}} comes back in lists without its wrapper."""
    steps = paths.split(path)
    for inner in (steps, steps[1:]) if is_wrapped and len(steps) > 1 else (steps,):
        if _is_null_on_the_way(hit, inner):
            return None
        if (found := hit.at(inner)) is not None:
            return rawjson.value_at(found)
    raise hit.error(f'has a record without "{path}" to compare. Have "find" ask for that field, or correct "match".')


def _is_null_on_the_way(document: Document, steps: Sequence[str]) -> bool:
    return any(document.at(steps[:depth]) == rawjson.NULL for depth in range(len(steps)))


def _are_equal(ours: Any, theirs: Any) -> bool:
    """One side may hold as text what the other holds as a number."""
    if {type(ours), type(theirs)} not in ({str, int}, {str, Decimal}):
        return bool(ours == theirs)
    try:
        return Decimal(ours) == Decimal(theirs)
    except InvalidOperation:
        return False
