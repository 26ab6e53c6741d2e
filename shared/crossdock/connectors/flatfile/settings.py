"""The configuration keys of the flatfile connector."""

import codecs
import os
from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from crossdock.connectors.flatfile.filenames import DEFAULT_PATTERN, checked_pattern
from crossdock.connectors.flatfile.shapes import cells, lists, nodes
from crossdock.connectors.flatfile.xmlnames import xml_name
from crossdock.connectors.settings import Execution, Profile, Text
from crossdock.errors import Problem, suggest
from crossdock.mapping.shape import Shape
from crossdock.models import Model


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _valid_name(name: str) -> str:
    if xml_name(name) != name:
        raise ValueError(f'is not a name that XML allows. Write "{xml_name(name)}".')
    return name


XmlName = Annotated[str, AfterValidator(_valid_name)]


class FlatFileProfile(Profile):
    output_directory: Text
    """An absolute path. It must exist and be writable when a run starts."""
    format: Annotated[Literal["csv", "xml"], BeforeValidator(_lower)] = "csv"
    """csv or xml, in any letter case."""
    filename_pattern: Annotated[str, AfterValidator(checked_pattern)] = DEFAULT_PATTERN
    """The file's name, with the tokens {entityType}, {correlationId}, {date} and {date:FORMAT}."""
    delimiter: str = ","
    """The character between the cells of a CSV file."""
    encoding: str = "utf-8"
    """The encoding of a CSV file. With utf-8-sig it starts with the mark that Excel looks for."""
    header: bool = True
    """Whether a CSV file starts with the columns' names."""
    escape_formulas: bool = True
    """Puts ' before CSV text that a spreadsheet would run as a formula."""

    @field_validator("output_directory")
    @classmethod
    def _absolute(cls, path: str) -> str:
        if not os.path.isabs(path):  # noqa: PTH117
            raise ValueError("must be an absolute path, such as /var/integrations/output.")
        return path

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, delimiter: str) -> str:
        if len(delimiter) != 1 or delimiter in '"\r\n\0':
            raise ValueError('must be one character other than a quote or a line break. A tab is "\\t".')
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _known(cls, encoding: str) -> str:
        try:
            "a,b\r\n".encode(encoding)
        except (LookupError, ValueError):
            raise ValueError("is not a known encoding. Try utf-8, utf-8-sig, utf-16 or cp1252.") from None
        return encoding

    def warnings(self) -> Iterator[str]:
        if "{correlationId}" not in self.filename_pattern:
            yield "filenamePattern has no {correlationId}, so runs will share a file and append to it."
        if self.format == "xml" and codecs.lookup(self.encoding).name != "utf-8":
            yield "encoding is for CSV files. XML is always written in UTF-8, and its declaration says so."


class XmlLayout(Model):
    root: XmlName = "items"
    """The element around all records."""
    record: XmlName = "item"
    """The element around each record."""
    elements: dict[Text, XmlName] = Field(default_factory=dict)
    """For the path of a list, the name of its elements, in place of `element`."""
    attributes: list[Text] = Field(default_factory=list)
    """Paths that become attributes of their parent element."""


class FlatFileExecution(Execution):
    row_per: Text | None = None
    """The path of a list. A CSV file gets one row for each of its elements."""
    columns: Annotated[dict[Text, Text], Field(min_length=1)] | None = None
    """Each CSV column's header and the payload path that fills it, in order."""
    xml: XmlLayout = XmlLayout()
    """The names in an XML file."""

    def problems(self, shape: dict[str, Shape]) -> list[Problem]:
        return [*super().problems(shape), *self._csv_problems(shape), *self._xml_problems(shape)]

    def _csv_problems(self, shape: dict[str, Shape]) -> Iterator[Problem]:
        spread = [self.row_per]
        if self.row_per and self.row_per not in (known := lists(shape, nested=False)):
            spread += known  # Whichever was meant, its columns are no further mistake.
            hint = suggest(self.row_per, known)
            yield Problem(("rowPer",), f'the payload has no list "{self.row_per}". {hint}')
        for header, path in (self.columns or {}).items():
            if not any(cells(shape, row_per, path) for row_per in spread):
                hint = suggest(path, cells(shape, self.row_per))
                yield Problem(("columns", header), f'the payload has no field "{path}". {hint}')

    def _xml_problems(self, shape: dict[str, Shape]) -> Iterator[Problem]:
        for path in self.xml.elements:
            if path not in (known := lists(shape, nested=True)):
                hint = suggest(path, known)
                yield Problem(("xml", "elements", path), f'the payload has no list "{path}". {hint}')
        values = [path for path, inner in nodes(shape, nested=True) if inner is None]
        names = set()
        for index, path in enumerate(self.xml.attributes):
            parent, _, name = path.rpartition(".")
            if path not in values:
                message = f'the payload has no single value "{path}". {suggest(path, values)}'
                yield Problem(("xml", "attributes", index), message)
            elif (parent, xml_name(name)) in names:
                message = f'an element cannot have two attributes called "{xml_name(name)}". Rename one.'
                yield Problem(("xml", "attributes", index), message)
            names.add((parent, xml_name(name)))
