"""The rows of an XLSX workbook, with the values that a spreadsheet shows."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, repeat
from typing import Any

from crossdock.connectors.flatfile.source import tables
from crossdock.connectors.flatfile.source.contents import Content, Unreadable
from crossdock.connectors.flatfile.source.tables import Row
from crossdock.connectors.flatfile.source.wishes import Found, Wishes, loosely
from crossdock.errors import CrossdockError, suggest
from crossdock.limits import MIB

MOST_UNPACKED = 1024 * MIB
FREELY_UNPACKED, MOST_PACKING = 32 * MIB, 100
MOST_ROWS = 1 << 20
EMPTY_FORMULA = re.compile(rb"</f>\s*(?:<v ?/>|<v></v>)?\s*</c>")
DOCTYPE = re.compile(rb"<\0?!\0?D\0?O\0?C\0?T\0?Y\0?P\0?E")
ZEROS = re.compile(r"(00+(?:\\?-0+)*)(?:;@)?")
ESCAPE = re.compile(r"_x(00[01][0-9A-Fa-f])_")

# They are about styles and extensions that saving the workbook would lose.
warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")


def records(content: Content, wishes: Wishes) -> Iterator[Found]:
    try:
        with ExitStack() as held:
            has_gaps = _inspect(content)
            values = held.enter_context(closing(_load(content, values=True)))
            formulas = held.enter_context(closing(_load(content, values=False))) if has_gaps else None
            yield from _first_table(_chosen(values.worksheets, wishes.extraction.sheet), formulas, wishes)
    except (Unreadable, CrossdockError):
        raise
    except Exception as error:  # What openpyxl raises depends on where the file is damaged.
        raise Unreadable(
            f"cannot be read as a workbook ({str(error)[:200]}). Save it as .xlsx, without a password."
        ) from None


def _load(content: Content, *, values: bool) -> Any:
    # Imported late, since it takes longer to load than a whole `crossdock validate`.
    from openpyxl import load_workbook

    return load_workbook(content.binary(), read_only=True, data_only=values, keep_links=False)


def _inspect(content: Content) -> bool:
    """Refuses what would fill the memory, and tells whether some formula may have been saved without its result."""
    with zipfile.ZipFile(content.binary()) as archive:
        size = sum(part.file_size for part in archive.infolist())  # zipfile unpacks no more than is declared.
        if size > min(MOST_UNPACKED, max(FREELY_UNPACKED, MOST_PACKING * content.size)):
            raise Unreadable(
                f"unpacks to {size:,} bytes, and the limit is 1 GiB or {MOST_PACKING} times its size. Save it as CSV."
            )
        has_gaps = False
        for block in _xml_blocks(archive):
            if DOCTYPE.search(block):
                raise Unreadable("declares XML entities, which are never expanded. Save it again from a spreadsheet.")
            has_gaps = has_gaps or bool(EMPTY_FORMULA.search(block))
        return has_gaps


def _xml_blocks(archive: zipfile.ZipFile) -> Iterator[bytes]:
    for entry in archive.infolist():
        if not entry.filename.startswith(("xl/media/", "xl/embeddings/")):
            with archive.open(entry) as part:
                block = b""
                while more := part.read(MIB):
                    yield (block := block[-64:] + more)


def _chosen(sheets: Sequence[Any], wanted: str | int | None) -> list[Any]:
    if wanted is None:
        return [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if named := [sheet for sheet in sheets if loosely(sheet.title) == loosely(str(wanted))]:
        return named[:1]
    if isinstance(wanted, int) and wanted <= len(sheets):
        return [sheets[wanted - 1]]
    raise Unreadable(f'has no sheet "{wanted}". {suggest(str(wanted), [sheet.title for sheet in sheets])}')


def _first_table(sheets: list[Any], formulas: Any, wishes: Wishes) -> Iterator[Found]:
    misses = []
    for sheet in sheets:
        rows = _rows(sheet, formulas[sheet.title] if formulas else None)
        if first := next((row for row in rows if not tables.is_blank(row.cells)), None):
            try:
                yield from tables.records(chain([first], rows), wishes, f'sheet "{sheet.title}", row', is_ragged=True)
                return
            except tables.NoHeader as miss:
                misses.append(f'{miss} That is in the sheet "{sheet.title}". For another, set extraction.sheet.')
    if misses:
        raise Unreadable(misses[0])


def _rows(sheet: Any, formulas: Any) -> Iterator[Row]:
    both = zip(_cells(sheet), _cells(formulas) if formulas else repeat(()), strict=False)
    for number, (cells, written) in enumerate(both, 1):
        if number > MOST_ROWS:
            raise Unreadable(f"has more rows than a sheet's limit of {MOST_ROWS:,}. Save it as CSV.")
        values = [None if cell.value is None else _shown(cell) for cell in cells]
        broken = [index for index, cell in enumerate(cells) if cell.data_type == "e"]
        for index, cell in enumerate(written):
            if cell.data_type == "f" and values[index] is None and cells[index].data_type == "n":
                values[index] = "a formula that was never calculated"
                broken.append(index)
        yield Row(number, values, broken=broken)


def _cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs declare too few rows.
    yield from sheet.iter_rows()


def _shown(cell: Any) -> Any:
    value = cell.value
    if type(value) is str:
        return ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value) if "_x" in value else value
    if type(value) is float:  # Spreadsheets keep 15 digits. What follows is noise.
        value = int(value) if value.is_integer() and abs(value) < 2**53 else Decimal(f"{value:.15g}")
    if type(value) is int and value >= 0 and (zeros := ZEROS.fullmatch(cell.number_format)):
        return _padded(value, zeros[1].replace("\\", "").split("-"))
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return value.isoformat() if isinstance(value, date | time) else value


def _padded(number: int, groups: list[str]) -> str:
    """For a format such as 00000, or a postal code's 00000-0000."""
    parts = []
    for group in reversed(groups[1:]):
        number, part = divmod(number, 10 ** len(group))
        parts.append(f"{part:0{len(group)}}")
    return "-".join([f"{number:0{len(groups[0])}}", *reversed(parts)])
