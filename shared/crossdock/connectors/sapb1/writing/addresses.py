"""Addresses, which a payload gives as rows of BPAddresses, on a partner and on a document."""

from crossdock.connectors.comparisons import changes
from crossdock.connectors.sapb1.session import Record
from crossdock.connectors.sapb1.writing.values import given, is_same, without

EXTENSION = "AddressExtension"
SIDES = {"bo_BillTo": "BillTo", "bo_ShipTo": "ShipTo"}
RENAMED = {"AddressName2": "Address2", "AddressName3": "Address3", "BuildingFloorRoom": "Building"}
DETAILS = ("StreetNo", "BuildingFloorRoom")
NAME, PLACE = ("AddressType", "AddressName"), ("AddressType", "Street", "ZipCode", "City", "Country")


def extension(addresses: list[Record]) -> Record:
    """Returns a document's AddressExtension. Its blanks keep the partner's own address from showing through."""
    sided = ((SIDES[kind], dict.fromkeys(DETAILS) | it) for it in addresses if (kind := it.get("AddressType")) in SIDES)
    return {
        side + RENAMED.get(name, name): "" if value is None else value
        for side, row in sided
        for name, value in row.items()
        if name not in NAME
    }


def patch(held: list[Record], wanted: list[Record]) -> list[Record]:
    """The rows of a PATCH that adds or changes addresses, and neither deletes nor doubles one. Empty if none differs.

    Those that stay are named too, so that no row of the list can be taken for another by its position.
    """
    edits: dict[int, Record] = {}
    new = []
    for address in wanted:
        named = next((at for at, row in enumerate(held) if _agree(row, address, NAME)), None)
        if named is not None:
            edits[named] = _changes(held[named], address)
        elif not any(_agree(row, address, PLACE) for row in held):
            new.append(given(address))
    if not new and not any(edits.values()):
        return []
    rows = ((row, edits.get(at, {})) for at, row in enumerate(held))
    return [*(_identity(row) | change for row, change in rows if change or "RowNum" in row), *new]


def _agree(row: Record, address: Record, names: tuple[str, ...]) -> bool:
    return all(is_same(address.get(name), row.get(name)) or _is_split(name, row, address) for name in names)


def _is_split(name: str, row: Record, address: Record) -> bool:
    """Whether the row has this street, with the house number in a field of its own."""
    street, number = row.get("Street") or "", row.get("StreetNo") or ""
    return name == "Street" and any(
        is_same(address.get(name), it) for it in (f"{street} {number}", f"{number} {street}")
    )


def _changes(row: Record, address: Record) -> Record:
    """A null wipes only what was part of another street's address."""
    if address.get("Street") and not _agree(row, address, ("Street",)):
        return changes({name: None for name in DETAILS if row.get(name)} | without(address, *NAME), row)
    is_split = row.get("StreetNo") and _is_split("Street", row, address)
    return changes(without(given(address), *NAME, *(["Street"] if is_split else [])), row)


def _identity(row: Record) -> Record:
    return {name: row[name] for name in ("RowNum", "BPCode", *NAME) if name in row}
