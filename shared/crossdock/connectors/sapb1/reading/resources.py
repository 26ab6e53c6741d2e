"""All that can be read. The small tables, which have no time of change, are described here."""

from collections.abc import Mapping

from crossdock.connectors.sapb1.reading.documents import ORDERS, QUOTATIONS
from crossdock.connectors.sapb1.reading.masters import ITEMS, PARTNERS, PLACE, STOCK
from crossdock.connectors.sapb1.reading.schema import Column, Part, Resource, needed
from crossdock.connectors.sapb1.reading.spelling import day, flag, letters, number
from crossdock.connectors.sapb1.units import UNITS_IN_GROUP

RATES = "VatGroups_Lines"

ITEM_GROUPS = Resource(
    "ItemGroups", "OITB", {"Number": needed("ItmsGrpCod", number), "GroupName": needed("ItmsGrpNam")}
)

PRICE_LISTS = Resource(
    "PriceLists",
    "OPLN",
    {
        "PriceListNo": needed("ListNum", number),
        "PriceListName": needed("ListName"),
        "BasePriceList": Column("BASE_NUM", number),
        "Factor": Column("Factor", number),
        "DefaultPrimeCurrency": Column("PrimCurr"),
        "IsGrossPrice": Column("IsGrossPrc", flag),
        "Active": Column("ValidFor", flag),
    },
)

WAREHOUSES = Resource(
    "Warehouses",
    "OWHS",
    {
        "WarehouseCode": needed("WhsCode"),
        "WarehouseName": needed("WhsName"),
        "Inactive": Column("Inactive", flag),
        **PLACE,
    },
)

PARTNER_GROUPS = Resource(
    "BusinessPartnerGroups",
    "OCRG",
    {
        "Code": needed("GroupCode", number),
        "Name": needed("GroupName"),
        "Type": Column("GroupType", letters(C="bbpgt_CustomerGroup", S="bbpgt_VendorGroup")),
    },
)

PAYMENT_TERMS = Resource(
    "PaymentTermsTypes",
    "OCTG",
    {
        "GroupNumber": needed("GroupNum", number),
        "PaymentTermsGroupName": needed("PymntGroup"),
        "NumberOfAdditionalMonths": Column("ExtraMonth", number),
        "NumberOfAdditionalDays": Column("ExtraDays", number),
    },
)

_TAX = {"Code": needed("Code"), "Name": needed("Name"), "Rate": Column("Rate", number)}

VAT_GROUPS = Resource(
    "VatGroups",
    "OVTG",
    {
        **_TAX,
        "Category": Column("Category", letters(O="bovcOutputTax", I="bovcInputTax")),
        "Inactive": Column("Inactive", flag),
    },
    {RATES: Part("VTG1", {"Effectivefrom": needed("EffecDate", day), "Rate": needed("Rate", number)}, ("EffecDate",))},
    added={"Rate": (RATES,)},
)

SALES_TAX_CODES = Resource(
    "SalesTaxCodes", "OSTC", {**_TAX, "Inactive": Column("Lock", flag)}, added={"Category": (), RATES: ()}
)

UNITS = Resource(
    "UnitOfMeasurements",
    "OUOM",
    {"AbsEntry": needed("UomEntry", number), "Code": needed("UomCode"), "Name": Column("UomName")},
)

UNIT_GROUPS = Resource(
    "UnitOfMeasurementGroups",
    "OUGP",
    {
        "AbsEntry": needed("UgpEntry", number),
        "Code": needed("UgpCode"),
        "Name": needed("UgpName"),
        "BaseUoM": Column("BaseUom", number),
    },
    {
        UNITS_IN_GROUP: Part(
            "UGP1",
            {
                "AlternateUoM": needed("UomEntry", number),
                "AlternateQuantity": Column("AltQty", number),
                "BaseQuantity": Column("BaseQty", number),
            },
            order=("LineNum",),
            added=("UoMCode", "UoMName"),
        )
    },
    added={"BaseUoMCode": ("BaseUoM",)},
)

PERIODS = Resource(
    "FinancePeriods",
    "OFPR",
    {
        "AbsoluteEntry": needed("AbsEntry", number),
        "PeriodCode": needed("Code"),
        "PeriodName": Column("Name"),
        "PostingDateFrom": Column("F_RefDate", day),
        "PostingDateTo": Column("T_RefDate", day),
        "PeriodStatus": Column(
            "PeriodStat", letters(N="ltUnlocked", S="ltUnlockedExceptSales", C="ltPeriodClosing", Y="ltLocked")
        ),
    },
)

RESOURCES: Mapping[str, Resource] = {"Stock": STOCK} | {
    each.entity_set: each
    for each in (
        *(ITEMS, PARTNERS, QUOTATIONS, ORDERS, ITEM_GROUPS, PRICE_LISTS, WAREHOUSES, PARTNER_GROUPS, PAYMENT_TERMS),
        *(VAT_GROUPS, SALES_TAX_CODES, UNIT_GROUPS, PERIODS),
    )
}
