"""An XML element as a record. Where XML leaves the shape open, the paths that the mapping reads settle it."""

from typing import Any

from lxml import etree

from crossdock.connectors.flatfile.source.wishes import Fields, Names, Wishes, loosely

TEXT = "#text"
INSTANCE = "{http://www.w3.org/2001/XMLSchema-instance}"


def local_name(name: object) -> str:
    return str(name).rpartition("}")[2]


class Converter:
    def __init__(self, wishes: Wishes) -> None:
        self._names, self._lists = wishes.names, {loosely(path) for path in wishes.extraction.lists}

    def record(self, element: etree._Element) -> Fields:
        fields: Fields = self._names.respelled(self._object(element, self._names, ""))
        return fields

    def _object(self, element: etree._Element, names: Names, path: str) -> Fields:
        groups: dict[str, list[etree._Element]] = {}
        for child in element:
            groups.setdefault(local_name(child.tag), []).append(child)
        fields: Fields = {f"@{name}" if name in groups else name: it for name, it in _attributes(element).items()}
        for name, children in groups.items():
            fields |= self._fields(name, children, names, f"{path}{name}")
        if text := _text(element):
            fields[TEXT] = text
        return fields

    def _fields(self, name: str, children: list[etree._Element], names: Names, path: str) -> Fields:
        inner, only = names.at(name), children[0]
        if len(children) > 1 or (self._lists and loosely(path) in self._lists):
            return {name: [self._value(child, inner, path) for child in children]}
        if not only.attrib or len(only) or not _text(only) or TEXT in inner.below:
            return {name: self._value(only, inner, path)}
        # Both price and price.currency must lead to a value, and a name with a dot is matched first.
        name, attributes = names.spelling(name), inner.respelled(_attributes(only))
        return {name: _text(only)} | {f"{name}.{attribute}": value for attribute, value in attributes.items()}

    def _value(self, element: etree._Element, names: Names, path: str) -> Any:
        if not len(element):
            text = _text(element)
            is_object = (text and TEXT in names.below) or (_attributes(element) and (names.below or not text))
            return self._object(element, names, f"{path}.") if is_object else text
        if _wraps_a_list(element, names):
            return [self._value(child, names, path) for child in element]
        return self._object(element, names, f"{path}.")


def _wraps_a_list(element: etree._Element, names: Names) -> bool:
    """As <lines> wraps each <line>, for a mapping that reads their fields straight from it."""
    first, name = element[0], local_name(element[0].tag)
    if names.spelling(name) in names.below or any(child.tag != first.tag for child in element):
        return False
    if any(names.spelling(attribute) in names.below for attribute in _attributes(element)):
        return False
    return name == "element" or bool(names.below and (len(first) or first.attrib))


def _attributes(element: etree._Element) -> Fields:
    return {local_name(name): value or None for name, value in element.items() if not name.startswith(INSTANCE)}


def _text(element: etree._Element) -> str | None:
    return "".join([element.text or "", *(child.tail or "" for child in element)]).strip() or None
