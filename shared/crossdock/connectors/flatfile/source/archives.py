"""A workbook's ZIP archive, which gives no part out in a way that could fill the memory."""

import re
import zipfile
from collections import deque
from collections.abc import Iterator
from typing import IO, Any
from xml.etree.ElementTree import Element, XMLPullParser

from crossdock.connectors.flatfile.source.contents import BUFFER, LONGEST, TOO_LONG, Content, Unreadable
from crossdock.limits import MIB

MOST_UNPACKED = 1024 * MIB
FREELY_UNPACKED, MOST_PACKING = 32 * MIB, 100
# A spreadsheet has at most 16,384 cells in a row and 65,490 styles, and each takes a few tags.
MOST_TAGS = 1_000_000
MOST_WHOLE = 64 * MIB
DOCTYPE = re.compile(rb"<\0?!\0?D\0?O\0?C\0?T\0?Y\0?P\0?E")
MERGE = re.compile(rb"""mergeCell\s+ref=["']([A-Z]{1,3})(\d{1,7}):[A-Z]{1,3}(\d{1,7})["']""")
SAVE_AGAIN = "Copy its table into a new workbook, or save it as CSV."


def most_unpacked(content: Content) -> int:
    return min(MOST_UNPACKED, max(FREELY_UNPACKED, MOST_PACKING * content.size))


def is_packed_plainly(part: zipfile.ZipInfo) -> bool:
    """zipfile would unpack the other kinds without a bound, and only then cut them."""
    return part.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class Archive(zipfile.ZipFile):
    def __init__(self, content: Content) -> None:
        super().__init__(content.binary())
        size = sum(part.file_size for part in self.infolist())  # zipfile gives no more than is declared.
        if size > most_unpacked(content):
            raise Unreadable(
                f"unpacks to {size:,} bytes, and the limit is 1 GiB or {MOST_PACKING} times its size. Save it as CSV."
            )
        if not all(map(is_packed_plainly, self.infolist())):
            raise Unreadable("is not packed as spreadsheets pack their files. Save it again from a spreadsheet.")

    def read(self, name: Any, pwd: bytes | None = None) -> bytes:
        """For the parts of which openpyxl makes one tree."""
        if self.getinfo(name).file_size <= MOST_WHOLE:
            with self.open(name) as part:
                if (whole := b"".join(_blocks(part))).count(b"<") <= MOST_TAGS:
                    return whole
        raise Unreadable(f"has a part, {name}, past the limit of 64 MiB or {MOST_TAGS:,} tags. {SAVE_AGAIN}")

    def merges(self, name: str) -> set[tuple[int, int, bytes]]:
        """Returns the first row, the last row and the first column of a sheet's merged cells that span rows.

        A sheet lists them after its rows, so they take a pass of their own.
        """
        merges, tail = set[tuple[int, int, bytes]](), b""
        with self.open(name) as part:
            for block in _blocks(part):
                found = MERGE.findall(tail + block)
                merges.update((int(first), int(last), column) for column, first, last in found if first != last)
                if len(merges) > MOST_TAGS:
                    raise Unreadable(f"has more merged cells in {name} than the limit of {MOST_TAGS:,}. {SAVE_AGAIN}")
                tail = block[-64:]
        return merges

    def elements(self, name: str, holder: str, tag: str) -> Iterator[Element]:
        """The holder's children, each forgotten once it has passed. What follows the holder is not parsed."""
        parser: XMLPullParser[Element] = XMLPullParser(("start", "end"))
        parent, size, tags = None, 0, 0
        with self.open(name) as part:
            for block in (blocks := _blocks(part)):
                if (size := size + len(block)) > LONGEST or (tags := tags + block.count(b"<")) > MOST_TAGS:
                    past = TOO_LONG if size > LONGEST else f"is past the limit of {MOST_TAGS:,} tags"
                    raise Unreadable(f"has a row or a text in {name} that {past}. {SAVE_AGAIN}")
                parser.feed(block)
                events: Iterator[Any] = parser.read_events()
                for event, element in events:
                    if element.tag == holder:
                        if event == "end":
                            deque(blocks, 0)  # The archive checks a part's sum at its end.
                            return
                        parent = element
                    elif element.tag == tag and event == "end" and parent is not None:
                        yield element
                        parent.clear()
                        size = tags = 0
        parser.close()


def _blocks(part: IO[bytes]) -> Iterator[bytes]:
    tail = b""
    while block := part.read(BUFFER):
        if DOCTYPE.search(tail + block):
            raise Unreadable("declares XML entities, which are never expanded. Save it again from a spreadsheet.")
        tail = block[-64:]
        yield block
