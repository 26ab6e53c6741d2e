"""Finds, creates and updates business partners, for their own mappings and for documents."""

from collections.abc import Sequence
from dataclasses import dataclass

from crossdock.connectors.sapb1 import odata
from crossdock.connectors.sapb1.refusals import SapError
from crossdock.connectors.sapb1.session import Record, ServiceLayer
from crossdock.connectors.sapb1.writing import addresses
from crossdock.connectors.sapb1.writing.settings import SapExecution
from crossdock.connectors.sapb1.writing.spare import sparing
from crossdock.connectors.sapb1.writing.values import given, is_same, without
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import GoneError, PermanentError

RESOURCE = "BusinessPartners"
BY_EMAIL = "byEmail"
LASTING = ("CardCode", "CardType", "Series")
CUSTOMER, SUPPLIER = "cCustomer", "cSupplier"


@dataclass(frozen=True)
class Partners:
    """A payload with `byEmail` has a CardCode that is only meant for a partner that SAP lacks."""

    sap: ServiceLayer
    series: int | None

    async def by_code(self, code: str) -> Record | None:
        return await self.sap.one(RESOURCE, "CardCode", code, ("CardCode", "CardType"))

    async def with_email(self, payload: Record) -> list[str]:
        """The codes of the customers that have it."""
        if not (email := _email(payload)):
            return []
        where = " or ".join(odata.equals("EmailAddress", each) for each in dict.fromkeys((email, email.lower())))
        fields = ("CardCode", "CardType", "EmailAddress")
        hits = await self.sap.search(RESOURCE, where, fields, lambda it: is_same(email, it.get("EmailAddress")))
        return [each["CardCode"] for each in hits if (each.get("CardType") or CUSTOMER) == CUSTOMER]

    async def find(self, payload: Record) -> str | None:
        code, hits = code_in(payload), await self.with_email(payload)
        if len(hits) == 1:
            return hits[0]
        if hits and not any(is_same(code, each) for each in hits):
            raise PermanentError(
                f"Several customers in SAP have the email {_email(payload)}: {', '.join(hits[:5])}. "
                "Leave it on the one that is meant, and replay."
            )
        held = await self.by_code(code)
        return held["CardCode"] if held else None

    async def create(self, payload: Record) -> Record | None:
        """None where another worker has been quicker."""
        body: Record = {"CardType": CUSTOMER} | given(without(payload, BY_EMAIL)) | {"CardCode": code_in(payload)}
        if "BPAddresses" in body:
            body["BPAddresses"] = list(map(given, body["BPAddresses"]))
        if self.series and _email(payload):
            body = without(body, "CardCode") | {"Series": self.series}
        try:
            return await sparing(lambda it: self.sap.post(RESOURCE, it, "CardCode"), body) or body
        except SapError:
            # SAP has several codes for a duplicate key.
            if "CardCode" in body and await self.by_code(body["CardCode"]):
                return None
            raise

    async def update(self, code: str, payload: Record, create_only: Sequence[str]) -> Record:
        if not (held := await self.sap.one(RESOURCE, "CardCode", code)):
            raise GoneError(f"SAP no longer has the business partner {code}.")
        _check_side(held, payload)
        fields = without(payload, BY_EMAIL, *LASTING, *create_only)
        rows = addresses.patch(held.get("BPAddresses") or [], fields.pop("BPAddresses", None) or [])
        changes = {name: value for name, value in fields.items() if name not in held or value != held[name]}
        if changes or rows:
            body = changes | ({"BPAddresses": rows} if rows else {})
            await sparing(lambda it: self.sap.patch(RESOURCE, code, it), body)
        return held | changes


def code_in(payload: Record) -> str:
    if payload.get("CardCode") in (None, ""):
        raise PermanentError("The partner has no CardCode. Correct the record, or that field's rule.")
    return str(payload["CardCode"])


def _email(payload: Record) -> str:
    return str(payload.get("EmailAddress") or "") if payload.get(BY_EMAIL) else ""


def _check_side(held: Record, payload: Record) -> None:
    ours, theirs = payload.get("CardType"), held.get("CardType")
    if ours and theirs and (ours == SUPPLIER) != (theirs == SUPPLIER):
        raise PermanentError(
            f"SAP's partner {held['CardCode']} is of the type {theirs}, and this record is a {ours}, so it is taken "
            "for another one. Give it a CardCode of its own in the transformation."
        )


class PartnerSink:
    batch_size, can_find, is_idempotent = 1, True, False

    def __init__(self, sap: ServiceLayer, execution: SapExecution) -> None:
        self._partners, self._create_only = Partners(sap, execution.partner_series), execution.create_only
        self.timeout = sap.timeout

    async def find(self, records: Sequence[Outgoing]) -> list[list[Held]]:
        [record] = records
        code = await self._partners.find(record.payload)
        return [[Held(code)] if code else []]

    async def create(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        made = await self._partners.create(record.payload)
        made = made or await self._partners.update(code_in(record.payload), record.payload, self._create_only)
        return [Held(made.get("CardCode"), made)]

    async def update(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        code = record.target_id or code_in(record.payload)
        return [Held(code, await self._partners.update(code, record.payload, self._create_only))]
