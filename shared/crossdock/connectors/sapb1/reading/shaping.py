"""Turns SAP's rows into a mapping's records, with the fields that Crossdock adds to them."""

from collections.abc import Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Self

from msgspec.structs import replace

from crossdock.connectors.reading import SourceRecord
from crossdock.connectors.records import source_record
from crossdock.connectors.sapb1.reading import amounts, stock
from crossdock.connectors.sapb1.reading.documents import LINES
from crossdock.connectors.sapb1.reading.masters import STOCK
from crossdock.connectors.sapb1.reading.resources import RATES, UNIT_GROUPS, UNITS, UNITS_IN_GROUP, WAREHOUSES
from crossdock.connectors.sapb1.reading.route import Route
from crossdock.connectors.sapb1.reading.schema import STAMP, Record, Resource
from crossdock.connectors.sapb1.reading.selection import Selection, rows_in
from crossdock.connectors.sapb1.reading.settings import SapExtraction

Lookup = Mapping[Any, Record]


@dataclass(frozen=True)
class Shaper:
    extraction: SapExtraction
    selection: Selection
    units: Lookup
    unit_groups: Lookup

    @classmethod
    async def prepared(cls, route: Route, extraction: SapExtraction, selection: Selection) -> Self:
        if extraction.warehouses:
            stock.check_warehouses(extraction.warehouses, await _lookup(route, WAREHOUSES))
        units = await _lookup(route, UNITS, "Code", "Name") if selection.resource is UNIT_GROUPS else {}
        groups = await _lookup(route, UNIT_GROUPS, "Code") if "UoMGroupCode" in selection.kept else {}
        return cls(extraction, selection, units, groups)

    def records(self, row: Record | SourceRecord) -> list[SourceRecord]:
        if isinstance(row, SourceRecord):
            return [row]
        if self.extraction.card_types and row.get("CardType") not in self.extraction.card_types:
            return []
        rows = stock.stock_of(row, self.extraction) if self.selection.resource is STOCK else [self._completed(row)]
        return list(map(self._record, rows))

    def _record(self, row: Record) -> SourceRecord:
        """Without a cursor, a record is compared with what the last run read."""
        record = source_record(self.selection.trimmed(row), self.extraction)
        return record if self.selection.is_stamped else replace(record, cursor=None)

    def _completed(self, row: Record) -> Record:
        added = self.selection.resource.added.keys() & self.selection.kept
        if STAMP in added:
            row[STAMP] = _stamp(row)
        if "PriceListNum" in added:
            row["PriceListNum"] = self.extraction.price_list
        if "UoMGroupCode" in added:
            row["UoMGroupCode"] = self.unit_groups.get(row.get("UoMGroupEntry"), {}).get("Code")
        if "OtherCharges" in added or LINES in self.selection.kept:
            amounts.settle(row)
        if "Rate" in added:
            row["Rate"] = _rate_on(self.extraction.server_time(), row)
        if self.units:
            _name_units(row, self.units)
        return row


def _stamp(row: Record) -> str | None:
    """None without the time of day: any guess at it could put the cursor past a change. The day's Z means nothing."""
    day, time = row.get("UpdateDate"), row.get("UpdateTime")
    if isinstance(day, str) and isinstance(time, str):
        with suppress(ValueError):
            return datetime.fromisoformat(f"{day[:10]}T{time[:8]}").isoformat()
    return None


def _rate_on(now: datetime, group: Record) -> Any:
    rates = {str(each.get("Effectivefrom") or "")[:10]: each.get("Rate") for each in rows_in(group, RATES)}
    begun = [day for day in rates if day <= now.date().isoformat()]
    return rates[max(begun)] if begun else group.get("Rate")


def _name_units(group: Record, units: Lookup) -> None:
    group["BaseUoMCode"] = units.get(group.get("BaseUoM"), {}).get("Code")
    for row in rows_in(group, UNITS_IN_GROUP):
        unit = units.get(row.get("AlternateUoM"), {})
        row |= {"UoMCode": unit.get("Code"), "UoMName": unit.get("Name")}


async def _lookup(route: Route, resource: Resource, *fields: str) -> Lookup:
    """A small table by its key. It is empty where the company or the user lacks it."""
    with suppress(route.absence):
        async with aclosing(route.scan(Selection.of(resource, frozenset(), fields), None, None, 500)) as pages:
            return {row.get(resource.key): row async for page in pages for row in page.rows if isinstance(row, dict)}
    return {}
