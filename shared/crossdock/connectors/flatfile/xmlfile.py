"""Works out what to add to an XML file: new records, written over its closing tag, and that tag again."""

import re
from collections.abc import Sequence
from typing import Any

from lxml import etree

from crossdock.connectors.flatfile.appending import Addition, Readable
from crossdock.connectors.flatfile.settings import XmlLayout
from crossdock.connectors.flatfile.texts import as_text
from crossdock.connectors.flatfile.xmlnames import xml_name
from crossdock.errors import PermanentError

DECLARATION = b'<?xml version="1.0" encoding="UTF-8"?>\n'
BOM = b"\xef\xbb\xbf"
DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([^"']+)""")
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
EDGE = 4096


class XmlFile:
    def __init__(self, layout: XmlLayout) -> None:
        self._layout, self._attributes = layout, frozenset(layout.attributes)

    def addition(self, existing: Readable, payloads: Sequence[dict[str, Any]]) -> Addition:
        offset, opening, closing = self._frame(existing)
        records, refused = [], {}
        for index, payload in enumerate(payloads):
            try:
                record = etree.Element(self._layout.record)
                self._fill(record, payload, "")
                records.append(b"  " + etree.tostring(record, encoding="utf-8") + b"\n")
            except PermanentError as error:
                refused[index] = str(error)
        return Addition(offset, b"".join((opening, *records, closing)), refused)

    def _fill(self, element: etree._Element, value: object, path: str) -> None:
        if isinstance(value, dict):
            for name, inner in value.items():
                below = f"{path}.{name}" if path else name
                if below not in self._attributes:
                    self._fill(etree.SubElement(element, xml_name(name)), inner, below)
                elif inner is not None:
                    element.set(xml_name(name), _text(inner))
        elif isinstance(value, list):
            for inner in value:
                self._fill(etree.SubElement(element, self._layout.elements.get(path, "element")), inner, path)
        elif value is not None:
            element.text = _text(value)

    def _frame(self, existing: Readable) -> tuple[int, bytes, bytes]:
        """Where to write, and what goes before and after the records."""
        root, start, end = self._layout.root.encode(), existing.start(EDGE), existing.end(EDGE)
        closing = b"</%s>\n" % root
        if existing.size <= EDGE and not start.removeprefix(BOM).strip():
            return 0, DECLARATION + b"<%s>\n" % root, closing.ljust(existing.size, b"\n")
        if (declared := DECLARED_ENCODING.search(start)) and declared[1].lower() not in (b"utf-8", b"utf8"):
            raise PermanentError(f"{existing.path} is not in UTF-8. Convert it, or move it away.")
        if tag := re.search(rb"</%s\s*>(?:\s|<!--(?:(?!--).)*-->)*\Z" % re.escape(root), end, re.DOTALL):
            return existing.size - len(tag[0]), b"", tag[0]
        if tag := re.search(rb"<%s(?:\s[^<>]*)?(/>\s*)\Z" % re.escape(root), end):
            return existing.size - len(tag[1]), b">\n", closing.ljust(len(tag[1]), b"\n")
        raise PermanentError(
            f"{existing.path} does not end with </{self._layout.root}>, so records cannot be added to it. "
            "Repair the file, or move it away."
        )


def _text(value: object) -> str:
    """XML 1.0 has no way to write most control characters, so the replacement character marks their place."""
    return NOT_IN_XML.sub("\ufffd", value) if isinstance(value, str) else as_text(value)
