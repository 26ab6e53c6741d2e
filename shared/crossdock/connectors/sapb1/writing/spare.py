"""Does without the details of an address that a version of SAP has no field for."""

import re
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from crossdock.connectors.sapb1.refusals import SapError
from crossdock.connectors.sapb1.session import Record
from crossdock.connectors.sapb1.writing.addresses import EXTENSION
from crossdock.connectors.sapb1.writing.values import without

T = TypeVar("T")

SPARE = re.compile(r"AddressName[23]|Block|County|(Bill|Ship)To(Address[23]|County|StreetNo|Building)")
LONGEST_REMARKS = 254


async def sparing(send: Callable[[Record], Awaitable[T]], body: Record) -> T:
    """What SAP refuses has no effect, so it can be sent again."""
    while True:
        try:
            return await send(body)
        except SapError as error:
            if (plainer := _plainer(body, error)) == body:
                raise
            body = plainer


def is_sparable(body: Record, error: Exception) -> bool:
    """Whether SAP has refused only a detail that the body can do without."""
    return isinstance(error, SapError) and _plainer(body, error) != body


def _plainer(body: Record, error: SapError) -> Record:
    if not re.search(r"(?i)propert|field", error.said) or re.search(r"(?i)value", error.said):
        return body
    if names := list(filter(SPARE.fullmatch, error.words)):
        return {name: _stripped(part, names) for name, part in body.items()}
    return _in_remarks(body) if EXTENSION in error.words else body


def _stripped(part: Any, names: list[str]) -> Any:
    if isinstance(part, list):
        return [_stripped(each, names) for each in part]
    return without(part, *names) if isinstance(part, dict) else part


def _in_remarks(body: Record) -> Record:
    """Otherwise nothing would show that the goods go elsewhere than to the partner's usual address."""
    place = ", ".join(str(it) for name, it in body.get(EXTENSION, {}).items() if it and name.startswith("ShipTo"))
    remarks = "\r".join(filter(None, (body.get("Comments"), place and f"Ship to: {place}")))
    if len(remarks) > LONGEST_REMARKS:
        return body
    return without(body, EXTENSION) | ({"Comments": remarks} if remarks else {})
