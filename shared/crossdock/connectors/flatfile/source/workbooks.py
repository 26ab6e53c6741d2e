"""A workbook's sheets and cells, read with openpyxl's parsers.

Its own read-only mode keeps something of each row, fills in every gap up to a row's last cell, and knows no limits.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypedDict
from xml.etree.ElementTree import Element

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS, BUILTIN_FORMATS_MAX_SIZE
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import column_index_from_string
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from crossdock.connectors.flatfile.source.archives import Archive
from crossdock.connectors.flatfile.source.contents import Content

TABLE, ITEM, TEXT, RUN, DATA, ROW, FORMULA = (
    f"{{{SHEET_MAIN_NS}}}{name}" for name in ("sst", "si", "t", "r", "sheetData", "row", "f")
)


class Sheet(NamedTuple):
    title: str
    is_visible: bool
    part: str


class Cell(TypedDict):
    column: int
    value: Any
    data_type: str
    style_id: int


class Workbook:
    def __init__(self, content: Content) -> None:
        self._archive = Archive(content)
        reader = ExcelReader(content.binary(), read_only=True, data_only=True, keep_links=False)
        reader.archive = self._archive
        reader.read_manifest()
        reader.read_workbook()
        apply_stylesheet(self._archive, reader.wb)
        self._book, shared = reader.wb, reader.package.find(SHARED_STRINGS)
        formats = BUILTIN_FORMATS | dict(enumerate(self._book._number_formats, BUILTIN_FORMATS_MAX_SIZE))
        self._formats: dict[int, str] = {
            at: formats.get(style.numFmtId, "") for at, style in enumerate(self._book._cell_styles)
        }
        self._texts = [] if shared is None else self._shared_texts(shared.PartName[1:])
        self.sheets = [
            Sheet(sheet.name, sheet.state == "visible", link.target)
            for sheet, link in reader.parser.find_sheets()
            if link.target in reader.valid_files and "chartsheet" not in link.Type
        ]

    def close(self) -> None:
        self._archive.close()

    def rows(self, sheet: Sheet) -> Iterator[tuple[int, list[Cell]]]:
        """Only the rows and the cells that the file has."""
        book = self._book
        parser = WorkSheetParser(None, self._texts, True, book.epoch, book._date_formats, book._timedelta_formats)
        for element in self._archive.elements(sheet.part, DATA, ROW):
            number, cells = parser.parse_row(element)
            parser.row_dimensions.clear()
            for cell, written in zip(cells, element, strict=True):
                if cell["value"] is None and cell["data_type"] == "n" and written.find(FORMULA) is not None:
                    cell.update(value="a formula that was never calculated", data_type="e")
            yield number, cells

    def rows_with_merges(self, sheet: Sheet) -> Iterator[tuple[int, list[Cell], list[Cell]]]:
        """Gives each row with the cells that are merged down into it, whose values only their first row holds."""
        merges = sorted(self._archive.merges(sheet.part), reverse=True)
        spans: dict[int, tuple[int, Cell]] = {}
        for number, cells in self.rows(sheet):
            spans = {column: span for column, span in spans.items() if span[0] >= number}
            if not spans and not (merges and merges[-1][0] <= number):
                yield number, cells, []
                continue
            own = {cell["column"]: cell for cell in cells if cell["value"] is not None}
            yield number, cells, [cell for column, (_, cell) in spans.items() if column not in own]
            while merges and merges[-1][0] <= number:
                first, last, letters = merges.pop()
                if first == number and (cell := own.get(column_index_from_string(letters.decode()))):
                    spans[cell["column"]] = last, cell

    def number_format(self, cell: Cell) -> str:
        """Some programs name a style or a format that they do not define."""
        return self._formats.get(cell["style_id"] or 0, "")

    def _shared_texts(self, part: str) -> list[str]:
        return list(map(_text, self._archive.elements(part, TABLE, ITEM)))


def _text(item: Element) -> str:
    """Without its phonetic hints."""
    return "".join(each.findtext(TEXT) or "" for each in (item, *item.findall(RUN))).replace("x005F_", "")
