"""Addresses, which a payload gives as rows of BPAddresses, on a partner and on a document."""

from crossdock.connectors.sapb1.session import Record
from crossdock.connectors.sapb1.writing.values import given, is_same

EXTENSION = "AddressExtension"
SIDES = {"bo_BillTo": "BillTo", "bo_ShipTo": "ShipTo"}
RENAMED = {"AddressName2": "Address2", "AddressName3": "Address3", "BuildingFloorRoom": "Building"}
NAME, PLACE = ("AddressType", "AddressName"), ("AddressType", "Street", "ZipCode", "City", "Country")


def extension(addresses: list[Record]) -> Record:
    """As a document's AddressExtension. Its nulls keep parts of the partner's own address from showing through."""
    sided = ((SIDES[kind], each) for each in addresses if (kind := each.get("AddressType")) in SIDES)
    return {side + RENAMED.get(name, name): it for side, row in sided for name, it in row.items() if name not in NAME}


def patch(held: list[Record], wanted: list[Record]) -> list[Record]:
    """The rows of a PATCH that adds or changes addresses, and neither deletes nor doubles one. Empty if none differs.

    Those that stay are named too, so that no row of the list can be taken for another by its position.
    """
    changes: dict[int, Record] = {}
    new = []
    for address in wanted:
        named = next((at for at, row in enumerate(held) if _agree(row, address, NAME)), None)
        if named is not None:
            changes[named] = _changes(held[named], address)
        elif not any(_agree(row, address, PLACE) for row in held):
            new.append(given(address))
    if not new and not any(changes.values()):
        return []
    rows = ((row, changes.get(at, {})) for at, row in enumerate(held))
    return [*(_identity(row) | change for row, change in rows if change or "RowNum" in row), *new]


def _agree(row: Record, address: Record, names: tuple[str, ...]) -> bool:
    return all(is_same(address.get(name), row.get(name)) for name in names)


def _changes(row: Record, address: Record) -> Record:
    """A null wipes only what was part of another street's address."""
    has_moved = address.get("Street") and not _agree(row, address, ("Street",))
    fields = address if has_moved else given(address)
    return {name: value for name, value in fields.items() if name not in NAME and value != row.get(name)}


def _identity(row: Record) -> Record:
    return {name: row[name] for name in ("RowNum", "BPCode", *NAME) if name in row}
