"""Sets available quantities in bulk. Shopify takes all of a call or none, so those at fault are sorted out."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from crossdock.connectors.shopify.admin import Admin
from crossdock.connectors.shopify.failures import Json, RefusedWriteError, UserError
from crossdock.errors import CrossdockError, GoneError, InDoubtError, TransientError

SET = """mutation Stock($input: InventorySetQuantitiesInput!, $key: String!) {
  inventorySetQuantities(input: $input) @idempotent(key: $key) { userErrors { field message code } } }"""
ACTIVATE = """mutation Activate($item: ID!, $location: ID!, $key: String!) {
  inventoryActivate(inventoryItemId: $item, locationId: $location) @idempotent(key: $key) {
    userErrors { field message } } }"""

NOT_STOCKED = "ITEM_NOT_STOCKED_AT_LOCATION"


@dataclass
class Level:
    item: str
    location: str
    quantity: int
    error: CrossdockError | None = None
    was_activated: bool = False

    @property
    def input(self) -> Json:
        """The source is the authority, so what the shop holds is not compared. Shopify wants that said."""
        place = {"inventoryItemId": self.item, "locationId": self.location}
        return place | {"quantity": self.quantity, "changeFromQuantity": None}


async def set_levels(admin: Admin, levels: Sequence[Level]) -> None:
    """Gives an error to each level that was not set."""
    while levels := [each for each in levels if not each.error]:
        try:
            return await _set(admin, levels)
        except RefusedWriteError as refusal:
            if blamed := _blamed(refusal, len(levels)):
                for at, errors in blamed.items():
                    await _mend(admin, levels[at], errors)
            else:
                await set_levels(admin, levels[: len(levels) // 2])
                levels = levels[len(levels) // 2 :]
        except CrossdockError as error:
            for each in levels:
                each.error = error
    return None


async def _set(admin: Admin, levels: Sequence[Level]) -> None:
    """The key is new for each change: with one that followed from the quantity, 5, 7 and 5 again would end at 7."""
    asked = {"name": "available", "reason": "correction", "quantities": [each.input for each in levels]}
    variables = {"input": asked, "key": str(uuid.uuid4())}
    try:
        await admin.change(SET, variables)
    except InDoubtError as doubt:
        try:  # Under the same key, this tells how the first one went, and undoes no sale that was made since.
            await admin.change(SET, variables)
        except CrossdockError:
            raise doubt from None
    except RefusedWriteError as refusal:
        if any((code or "").startswith("IDEMPOTENCY") for code in refusal.codes):
            raise TransientError(f"Shopify did not set the quantity: {refusal.errors[0]}.") from None
        raise


def _blamed(refusal: RefusedWriteError, count: int) -> dict[int, list[UserError]]:
    """By position, as in the field input.quantities.3.locationId."""
    blamed: dict[int, list[UserError]] = {}
    for error in refusal.errors:
        at = 0 if count == 1 else next((int(step) for step in error.field if step.isdecimal()), count)
        if at < count:
            blamed.setdefault(at, []).append(error)
    return blamed


async def _mend(admin: Admin, level: Level, errors: Sequence[UserError]) -> None:
    refusal = RefusedWriteError(errors)
    if "INVALID_INVENTORY_ITEM" in refusal.codes:
        level.error = GoneError(f"Shopify no longer has the inventory item {level.item}.")
    elif refusal.codes != {NOT_STOCKED} or level.was_activated:
        level.error = refusal
    else:
        level.was_activated = True
        try:
            await admin.change(ACTIVATE, {"item": level.item, "location": level.location, "key": str(uuid.uuid4())})
        except CrossdockError as error:
            level.error = error
