"""Finds products by their SKU, creates them, and updates them or their stock."""

from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

from crossdock.connectors.context import Context
from crossdock.connectors.matching import folded
from crossdock.connectors.woocommerce import entries
from crossdock.connectors.woocommerce.batches import Answer, Attempts, Batch
from crossdock.connectors.woocommerce.catalog import Catalog, Ware, as_stored
from crossdock.connectors.woocommerce.lists import Record
from crossdock.connectors.woocommerce.profile import WooCommerceProfile
from crossdock.connectors.woocommerce.refusals import ShopError
from crossdock.connectors.woocommerce.session import Shop
from crossdock.connectors.woocommerce.settings import WooCommerceExecution
from crossdock.connectors.writing import Delivery, Held, Outgoing
from crossdock.errors import CrossdockError, GoneError, PermanentError, ThrottledError

NO_SKU = 'The payload has no "sku", by which products are found. Give the record a code, or correct that rule.'
SKU_REFUSALS = ("product_invalid_sku", "woocommerce_rest_product_not_created")
REWRITTEN = frozenset("%<>&\\")  # The shop may store a SKU with one of these in another form.
TRASH = "If a product in the trash has this SKU, restore it or delete it for good, and replay."


@asynccontextmanager
async def open_sink(
    profile: WooCommerceProfile, execution: WooCommerceExecution, _: Delivery, context: Context
) -> AsyncIterator["ShopSink"]:
    async with Shop(profile, context) as shop:
        yield ShopSink(shop, execution)


class ShopSink:
    can_find, is_idempotent = True, False

    def __init__(self, shop: Shop, execution: WooCommerceExecution) -> None:
        self._shop, self._execution, self._catalog = shop, execution, Catalog(shop)
        self.batch_size, self.timeout = execution.per_request, shop.timeout

    async def find(self, records: Sequence[Outgoing]) -> list[list[Held] | CrossdockError]:
        await self._catalog.search(map(_sku, records))
        answers = [self._hits(_sku(each)) for each in records]
        self._catalog.forget(_sku(it) for it, hits in zip(records, answers, strict=True) if not hits)
        return answers

    def _hits(self, sku: str) -> list[Held] | CrossdockError:
        if not sku:
            return PermanentError(NO_SKU)
        alike = self._catalog.alike(sku)
        return [Held(str(each.id)) for each in [it for it in alike if it.sku == sku] or alike]

    async def create(self, records: Sequence[Outgoing]) -> list[Held | CrossdockError]:
        batch = Batch(self._shop, Attempts(), "/products", "create")
        answers = await batch.send([entries.for_create(each.payload) for each in records])
        for at, (record, answer) in enumerate(zip(records, answers, strict=True)):
            if isinstance(answer, ShopError) and answer.code in SKU_REFUSALS:
                answers[at] = await batch.attempts.at(partial(self._update_owner, record, answer))
        return list(map(_held, records, answers))

    async def _update_owner(self, record: Outgoing, refusal: ShopError) -> Answer:
        """The SKU was taken after the search, or a cache had hidden its product."""
        sku = _sku(record)
        owner = await self._catalog.with_id(str(refusal.owner), sku)
        if not owner or folded(owner.sku) != folded(sku) or self._execution.only == "create":
            return PermanentError(f"{refusal} {TRASH}")
        batch = Batch(self._shop, Attempts(), owner.collection, "update")
        return await batch.alone(entries.for_update(record.payload, owner))

    async def update(self, records: Sequence[Outgoing]) -> list[Held | CrossdockError]:
        await self._catalog.search(map(_sku, records))
        attempts, answers = Attempts(), dict[int, Answer]()
        collections = defaultdict[str, dict[int, Record]](dict)
        for at, record in enumerate(records):
            if isinstance(addressed := await attempts.at(partial(self._addressed, record)), CrossdockError):
                answers[at] = addressed
            else:
                collections[addressed[0]][at] = addressed[1]
        for collection, due in collections.items():
            sent = await Batch(self._shop, attempts, collection, "update").send(list(due.values()))
            answers |= zip(due, map(_gone_if_missing, sent), strict=True)
        self._catalog.forget(_sku(it) for at, it in enumerate(records) if not isinstance(answers[at], ThrottledError))
        return [_held(record, answers[at]) for at, record in enumerate(records)]

    async def _addressed(self, record: Outgoing) -> tuple[str, Record]:
        sku, is_stock = _sku(record), self._execution.resource == "stock"
        ware = await self._catalog.with_id(str(record.target_id), sku)
        if not ware and not sku:  # /products/ID need not give a variation, and the key is often its SKU.
            await self._catalog.search([key := as_stored(record.key)])
            ware = next((each for each in self._catalog.alike(key) if str(each.id) == record.target_id), None)
        if not ware:
            raise GoneError(f"The product {record.target_id} has been deleted, or is in the trash.")
        if is_stock and sku and folded(ware.sku) != folded(sku):
            raise GoneError(f'The product {ware.id} no longer has the SKU "{sku}".')
        if _is_another(ware, record):
            raise GoneError(f'The id {ware.id} now belongs to another product, whose SKU is "{ware.sku}".')
        is_renamed = sku and folded(ware.sku) != folded(sku)
        payload = {name: value for name, value in record.payload.items() if name != "sku" or is_renamed}
        return ware.collection, entries.for_update(payload, ware)


def _sku(record: Outgoing) -> str:
    return as_stored(record.payload.get("sku"))


def _is_another(ware: Ware, record: Outgoing) -> bool:
    """Whether the product has neither the SKU that was last delivered nor the new one."""
    known = as_stored((record.known_as or {}).get("sku"))
    if not known or REWRITTEN.intersection(known):
        return False
    return folded(ware.sku) not in map(folded, filter(None, (known, _sku(record))))


def _gone_if_missing(answer: Answer) -> Answer:
    return GoneError(str(answer)) if isinstance(answer, ShopError) and answer.is_not_found else answer


def _held(record: Outgoing, answer: Answer) -> Held | CrossdockError:
    if isinstance(answer, CrossdockError):
        return answer
    return entries.ignored_stock(record.payload, answer) or Held(str(answer["id"]), answer)
