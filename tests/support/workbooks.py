"""Workbooks written as XML, for the shapes that a spreadsheet library will not make."""

import io
import zipfile

from openpyxl import Workbook
from openpyxl.xml.constants import SHARED_STRINGS

MAIN = b'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
SHEET, TEXTS, STYLES = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml", "xl/styles.xml"
TYPES = "[Content_Types].xml"
HAS_TEXTS = f'<Override PartName="/{TEXTS}" ContentType="{SHARED_STRINGS}"/>'.encode()


def row(*texts, more=b""):
    cells = b"".join(b'<c t="inlineStr"><is><t>%s</t></is></c>' % str(text).encode() for text in texts)
    return b"<row>%s%s</row>" % (cells, more)


def sheet(between=b"", after=b""):
    """The records 1 and 3, with these rows around the second."""
    rows = row("id", "name", "price") + row(1, "a", 1) + between + row(3, "c", 3) + after
    return b"<worksheet %s><sheetData>%s</sheetData></worksheet>" % (MAIN, rows)


def texts(items):
    return b"<sst %s>%s</sst>" % (MAIN, items)


def workbook(parts, packing=zipfile.ZIP_DEFLATED, claims=None):
    """`claims` gives parts another size in the archive's directory than they have."""
    Workbook().save(empty := io.BytesIO())
    with zipfile.ZipFile(empty) as old, zipfile.ZipFile(saved := io.BytesIO(), "w", packing, compresslevel=1) as new:
        usual = {name: old.read(name) for name in old.namelist()} | {SHEET: sheet(), TEXTS: texts(b"")}
        usual[TYPES] = usual[TYPES].replace(b"</Types>", HAS_TEXTS + b"</Types>")
        for name, content in (usual | parts).items():
            with new.open(name, "w") as part:
                part.writelines([content] if isinstance(content, bytes) else content)
        for name, size in (claims or {}).items():
            new.getinfo(name).file_size = size
    return saved.getvalue()
