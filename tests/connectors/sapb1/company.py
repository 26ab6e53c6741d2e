"""One small company, written out twice: as the Service Layer shows it, and as its database holds it."""

from decimal import Decimal as D

from connectors.sapb1.companydb import CompanyDb

DAY, STAMP, TS = "2024-03-15", {"UpdateDate": "2024-03-15", "UpdateTime": "09:30:05"}, 93005


def rows(names, *values):
    return [dict(zip(names.split(), each, strict=True)) for each in values]


def each_with(common, some):
    return [common | each for each in some]


def _prices(*values):
    return rows("PriceList Price Currency", *values)


def _held(*values):
    return rows("WarehouseCode InStock Committed Ordered", *values)


ITEMS = rows(
    "ItemCode ItemName ForeignName BarCode Valid Frozen SalesItem InventoryItem QuantityOnStock U_Color "
    "ItemPrices ItemWarehouseInfoCollection",
    ("B-1", "Bolt", "Bolzen", "04012345", "tYES", "tNO", "tYES", "tYES", D("14.5"), "red",
     _prices((1, D("2.5"), "EUR"), (2, D("2.75"), "USD")), _held(("01", 10, 3, 5), ("02", D("4.5"), 6, 0))),
    ("O'Ring 1/2", "Ring", None, None, "tNO", "tYES", "tYES", "tYES", 0, None,
     _prices((1, 0, None), (2, 1, "USD")), _held(("01", 0, 0, 0))),
    ("S-1", "Fitting", None, None, "tYES", "tNO", "tNO", "tNO", 0, None, [], _held(("01", 0, 0, 0))),
)  # fmt: skip
ADDRESSES = rows(
    "RowNum AddressName AddressType Street StreetNo City ZipCode Country",
    (0, "Old", "bo_BillTo", "Altweg", "1", "Köln", "50667", "DE"),
    (1, "Main", "bo_ShipTo", "Am Hafen 2", None, "Kiel", "24103", "DE"),
    (2, "Main", "bo_BillTo", "Ring", "3", "Leipzig", "04109", "DE"),
)
PARTNERS = rows(
    "CardCode CardName CardType Currency EmailAddress CreditLimit BilltoDefault BPAddresses",
    ("C'1", "Käse & Co", "cCustomer", "##", "buy@example.com", 5000, "Main", ADDRESSES),
    ("L1", "Maybe Ltd", "cLid", "EUR", None, 0, None, []),
    ("S1", "Steel AG", "cSupplier", "USD", None, 0, None, []),
)
LINE = "LineNum ItemCode Quantity UnitPrice Currency DiscountPercent LineTotal RowTotalFC TaxTotal NetTaxAmountFC"
FREIGHT = "LineTotal LineTotalFC TaxSum TaxSumFC"
DOCUMENTS = rows(
    "DocEntry DocNum NumAtCard DocCurrency DocRate DocTotal DocTotalFc VatSum VatSumFc DiscountPercent TotalDiscount "
    "TotalDiscountFC DocumentStatus Cancelled DocumentLines DocumentAdditionalExpenses AddressExtension",
    (1, 1001, "PO-7", "EUR", 1, D("160.65"), 0, D("25.65"), 0, 10, 14, 0, "bost_Open", "tNO",
     rows(LINE, (0, "B-1", 4, 25, "EUR", 10, 90, 0, D("15.39"), 0), (1, "S-1", 1, 50, "EUR", 0, 50, 0, D("8.55"), 0)),
     rows(FREIGHT, (9, 0, D("1.71"), 0)), {"ShipToStreet": "Am Hafen 2", "ShipToCity": "Kiel"}),
    (2, 1002, None, "USD", D("0.8"), D("95.2"), 119, D("15.2"), 19, 10, 8, 10, "bost_Close", "tYES",
     rows(LINE, (0, "B-1", 2, 50, "USD", 0, 80, 100, D("13.68"), D("17.1"))),
     rows(FREIGHT, (8, 10, D("1.52"), D("1.9"))), None),
)  # fmt: skip
DOCUMENTS = each_with({"CardCode": "C'1", "DocDate": DAY, "DocDueDate": "2024-04-01", **STAMP}, DOCUMENTS)
RATES = rows("Effectivefrom Rate", ("2007-01-01", 16), ("2021-01-01", 19), ("2999-01-01", 25))

RECORDS = {
    "Items": each_with({"ItemsGroupCode": 100, "SalesUnit": "pcs", "UoMGroupEntry": 1, **STAMP}, ITEMS),
    "BusinessPartners": each_with({"GroupCode": 100, "PayTermsGrpCode": -1, "PriceListNum": 1, **STAMP}, PARTNERS),
    "Orders": DOCUMENTS,
    "Quotations": DOCUMENTS,
    "ItemGroups": rows("Number GroupName", (100, "Hardware")),
    "PriceLists": rows(
        "PriceListNo PriceListName BasePriceList Factor DefaultPrimeCurrency IsGrossPrice Active",
        (1, "Base", 1, 1, "EUR", "tNO", "tYES"),
        (2, "Export", 1, D("1.1"), "USD", "tYES", "tNO"),
    ),
    "Warehouses": rows(
        "WarehouseCode WarehouseName Inactive City", ("01", "Main", "tNO", "Kiel"), ("02", "Yard", "tYES", None)
    ),
    "BusinessPartnerGroups": rows("Code Name Type", (100, "Trade", "bbpgt_CustomerGroup")),
    "PaymentTermsTypes": rows(
        "GroupNumber PaymentTermsGroupName NumberOfAdditionalMonths NumberOfAdditionalDays", (-1, "Net 45", 1, 15)
    ),
    "VatGroups": rows("Code Name Category Inactive VatGroups_Lines", ("A1", "Full", "bovcOutputTax", "tNO", RATES)),
    "SalesTaxCodes": rows("Code Name Rate Inactive", ("NY", "New York", D("8.875"), "tYES")),
    "UnitOfMeasurements": rows("AbsEntry Code Name", (1, "PC", "Piece"), (2, "BOX", "Box")),
    "UnitOfMeasurementGroups": rows(
        "AbsEntry Code Name BaseUoM UoMGroupDefinitionCollection",
        (1, "PACK", "Packs", 1, rows("AlternateUoM AlternateQuantity BaseQuantity", (1, 1, 1), (2, 1, 12))),
    ),
}
PERIODS = rows(
    "AbsoluteEntry PeriodCode PeriodName PostingDateFrom PostingDateTo PeriodStatus",
    (12, "2023-12", "December", "2023-12-01", "2023-12-31", "ltLocked"),
    (13, "2024-01", "January", "2024-01-01", "2024-01-31", "ltUnlocked"),
)

HEADS = rows(
    "DocEntry DocNum NumAtCard DocCur DocRate DocTotal DocTotalFC VatSum VatSumFC DiscPrcnt DiscSum DiscSumFC "
    "DocStatus CANCELED",
    (1, 1001, "PO-7", "EUR", 1, D("160.65"), 0, D("25.65"), 0, 10, 14, 0, "O", "N"),
    (2, 1002, None, "USD", D("0.8"), D("95.2"), 119, D("15.2"), 19, 10, 8, 10, "C", "Y"),
)
STAMPED = {"UpdateDate": DAY, "UpdateTS": TS, "CreateDate": DAY}
DOCUMENT_TABLES = {
    "O{}": each_with({"CardCode": "C'1", "DocDate": DAY, "DocDueDate": "2024-04-01", **STAMPED}, HEADS),
    "{}1": rows(
        "DocEntry LineNum ItemCode Quantity PriceBefDi Currency DiscPrcnt LineTotal TotalFrgn VatSum LineVatlF",
        (1, 1, "S-1", 1, 50, "EUR", 0, 50, 0, D("8.55"), 0),
        (1, 0, "B-1", 4, 25, "EUR", 10, 90, 0, D("15.39"), 0),
        (2, 0, "B-1", 2, 50, "USD", 0, 80, 100, D("13.68"), D("17.1")),
    ),
    "{}3": rows(
        "DocEntry LineTotal TotalFrgn VatSum VatSumFrgn", (1, 9, 0, D("1.71"), 0), (2, 8, 10, D("1.52"), D("1.9"))
    ),
    "{}12": rows("DocEntry StreetS CityS", (1, "Am Hafen 2", "Kiel")),
}
TABLES = {
    "OITM": each_with(
        {"ItmsGrpCod": 100, "SalUnitMsr": "pcs", "UgpEntry": 1, **STAMPED},
        rows(
            "ItemCode ItemName FrgnName CodeBars validFor frozenFor SellItem InvntItem OnHand U_Color",
            ("B-1", "Bolt", "Bolzen", "04012345", "Y", "N", "Y", "Y", D("14.5"), "red"),
            ("O'Ring 1/2", "Ring", None, None, "N", "Y", "Y", "Y", 0, None),
            ("S-1", "Fitting", None, None, "Y", "N", "N", "N", 0, None),
        ),
    ),
    "ITM1": rows(
        "ItemCode PriceList Price Currency",
        *(("B-1", 2, D("2.75"), "USD"), ("B-1", 1, D("2.5"), "EUR")),
        *(("O'Ring 1/2", 1, 0, None), ("O'Ring 1/2", 2, 1, "USD")),
    ),
    "OITW": rows(
        "ItemCode WhsCode OnHand IsCommited OnOrder",
        *(
            ("B-1", "01", 10, 3, 5),
            ("B-1", "02", D("4.5"), 6, 0),
            ("O'Ring 1/2", "01", 0, 0, 0),
            ("S-1", "01", 0, 0, 0),
        ),
    ),
    "OCRD": each_with(
        {"GroupCode": 100, "GroupNum": -1, "ListNum": 1, "validFor": "Y", "frozenFor": "N", **STAMPED},
        rows(
            "CardCode CardName CardType Currency E_Mail CreditLine BillToDef",
            ("C'1", "Käse & Co", "C", "##", "buy@example.com", 5000, "Main"),
            ("L1", "Maybe Ltd", "L", "EUR", None, 0, None),
            ("S1", "Steel AG", "S", "USD", None, 0, None),
        ),
    ),
    "CRD1": rows(
        "CardCode LineNum Address AdresType Street StreetNo City ZipCode Country",
        ("C'1", 2, "Main", "B", "Ring", "3", "Leipzig", "04109", "DE"),
        ("C'1", 1, "Main", "S", "Am Hafen 2", None, "Kiel", "24103", "DE"),
        ("C'1", 0, "Old", "B", "Altweg", "1", "Köln", "50667", "DE"),
    ),
    **{name.format(stem): each for stem in ("RDR", "QUT") for name, each in DOCUMENT_TABLES.items()},
    "OITB": rows("ItmsGrpCod ItmsGrpNam", (100, "Hardware")),
    "OPLN": rows(
        "ListNum ListName BASE_NUM Factor PrimCurr IsGrossPrc ValidFor",
        *((1, "Base", 1, 1, "EUR", "N", "Y"), (2, "Export", 1, D("1.1"), "USD", "Y", "N")),
    ),
    "OWHS": rows("WhsCode WhsName Inactive City", ("01", "Main", "N", "Kiel"), ("02", "Yard", "Y", None)),
    "OCRG": rows("GroupCode GroupName GroupType", (100, "Trade", "C")),
    "OCTG": rows("GroupNum PymntGroup ExtraMonth ExtraDays", (-1, "Net 45", 1, 15)),
    "OVTG": rows("Code Name Rate Category Inactive", ("A1", "Full", 19, "O", "N")),
    "VTG1": rows("Code EffecDate Rate", *(("A1", *each.values()) for each in RATES)),
    "OSTC": rows("Code Name Rate Lock", ("NY", "New York", D("8.875"), "Y")),
    "OUOM": rows("UomEntry UomCode UomName", (1, "PC", "Piece"), (2, "BOX", "Box")),
    "OUGP": rows("UgpEntry UgpCode UgpName BaseUom", (1, "PACK", "Packs", 1)),
    "UGP1": rows("UgpEntry LineNum UomEntry AltQty BaseQty", (1, 1, 1, 1, 1), (1, 2, 2, 1, 12)),
    "OFPR": rows(
        "AbsEntry Code Name F_RefDate T_RefDate PeriodStat",
        (12, "2023-12", "December", "2023-12-01", "2023-12-31", "Y"),
        (13, "2024-01", "January", "2024-01-01", "2024-01-31", "N"),
    ),
}


def in_service_layer(sap):
    sap.user_fields.add("U_Color")
    sap.books.periods = {1: PERIODS[:1], 2: PERIODS[1:]}
    for resource, records in RECORDS.items():
        for record in records:
            sap.books.add(resource, **record)
    return sap


def in_database(db, *only, without=()):
    """`without` names tables, and columns as in OITM.ItemName."""
    company = CompanyDb(db)
    for table in (each for each in only or TABLES if each not in without):
        kept = [{name: it for name, it in row.items() if f"{table}.{name}" not in without} for row in TABLES[table]]
        company.create(table, kept)
    return company
