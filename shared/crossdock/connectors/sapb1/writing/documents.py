"""Sales orders and quotations as a target. Each is created once, and after that only compared."""

from collections.abc import Sequence

from crossdock.connectors.sapb1.session import Record, ServiceLayer
from crossdock.connectors.sapb1.writing import differences
from crossdock.connectors.sapb1.writing.booking import Booking, awaiting_approval
from crossdock.connectors.sapb1.writing.partners import Partners
from crossdock.connectors.sapb1.writing.sale import Sale
from crossdock.connectors.sapb1.writing.search import Search
from crossdock.connectors.sapb1.writing.settings import SapExecution
from crossdock.connectors.writing import Held, Outgoing
from crossdock.errors import DeclinedError, GoneError, PermanentError

MOST_DIFFERENCES = 8


class DocumentSink:
    batch_size, can_find, is_idempotent = 1, True, False

    def __init__(self, sap: ServiceLayer, execution: SapExecution) -> None:
        partners = Partners(sap, execution.partner_series)
        self._sap, self._execution, self._search = sap, execution, Search(sap, partners, execution)
        self._booking = Booking(sap, partners, self._search, execution)
        self.timeout = sap.timeout

    async def find(self, records: Sequence[Outgoing]) -> list[list[Held]]:
        [sale] = (Sale(each.payload) for each in records)
        # In this order, a draft that is approved meanwhile is seen by one of the two.
        draft, documents = await self._search.draft(sale), await self._search.documents(sale)
        if draft and not documents:
            raise awaiting_approval(draft)
        return [list(map(_held, documents))]

    async def create(self, records: Sequence[Outgoing]) -> list[Held]:
        [sale] = (Sale(each.payload) for each in records)
        if sale.is_cancelled:
            raise DeclinedError("It was cancelled before it was booked.")
        return [_held(await self._booking.book(sale))]

    async def update(self, records: Sequence[Outgoing]) -> list[Held]:
        [record] = records
        document = await self._current(sale := Sale(record.payload), record.target_id or "")
        if flaw := self._flaw(sale, document):
            raise PermanentError(f"SAP's {self._search.title(document)} {flaw}")
        return [_held(document)]

    async def _current(self, sale: Sale, entry: str) -> Record:
        """A person may have cancelled it and entered it again."""
        document = await self._sap.one(self._execution.resource, "DocEntry", int(entry)) if entry.isdecimal() else None
        if not document:
            raise GoneError(f"SAP has no document with the DocEntry {entry}.")
        if differences.is_cancelled(document):
            return next(iter(await self._search.documents(sale)), document)
        return document

    def _flaw(self, sale: Sale, document: Record) -> str | None:
        if sale.is_cancelled and not differences.is_cancelled(document):
            return "was cancelled at the source. Cancel it in SAP and replay, or discard this dead letter."
        if differences.is_cancelled(document) and not sale.is_cancelled:
            return (
                "was cancelled there and not at the source, and is not booked again. Discard this dead letter, or "
                "run `crossdock ledger forget` for this key and replay to book it anew."
            )
        if sale.is_cancelled or not (found := differences.in_all(sale, document, self._execution.tolerance)):
            return None
        more = f"; and {len(found) - MOST_DIFFERENCES} more" if len(found) > MOST_DIFFERENCES else ""
        return (
            f"has this NumAtCard and differs: {'; '.join(found[:MOST_DIFFERENCES])}{more}. A booked document is never "
            "changed. Make the change in SAP and replay, or discard this dead letter."
        )


def _held(document: Record) -> Held:
    return Held(str(document["DocEntry"]), document)
