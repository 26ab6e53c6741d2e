"""The configuration keys of the flatfile connector."""

import codecs
from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from crossdock.connectors.flatfile.disks.settings import Sftp
from crossdock.connectors.flatfile.filenames import DEFAULT_PATTERN, checked_pattern, names_a_run
from crossdock.connectors.flatfile.shapes import cells, lists, nodes
from crossdock.connectors.flatfile.xmlnames import xml_name
from crossdock.connectors.settings import Execution, Profile, Text
from crossdock.errors import Problem, UsageError, suggest
from crossdock.mapping.shape import Shape
from crossdock.models import Model


def lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _is_atomic(delivery: str | None, sftp: Sftp | None, pattern: str) -> bool:
    return delivery == "atomic" if delivery else sftp is not None or names_a_run(pattern)


def _valid_name(name: str) -> str:
    if xml_name(name) != name:
        raise ValueError(f'is not a name that XML allows. Write "{xml_name(name)}".')
    return name


XmlName = Annotated[str, AfterValidator(_valid_name)]


class FlatFileProfile(Profile):
    harmless_keys = ("sftp.password", "sftp.privateKey", "sftp.timeout", "settleSeconds")

    input_directory: Text | None = None
    """An absolute path, which makes the profile a source. Its files are only read, never moved or changed."""
    settle_seconds: float = Field(default=10, ge=0, le=600)
    """A file is read once it has stood unchanged for so long. A run waits for that."""
    output_directory: Text | None = None
    """An absolute path, which makes the profile a target. It must exist and be writable when a run starts."""
    sftp: Sftp | None = None
    """The server that holds the directories. Without it, they are on the workers' machine."""
    format: Annotated[Literal["csv", "xml"], BeforeValidator(lowered)] = "csv"
    """What is written: csv or xml, in any letter case."""
    filename_pattern: Annotated[str, AfterValidator(checked_pattern)] = DEFAULT_PATTERN
    """The file's name, with the tokens {entityType}, {correlationId}, {date} and {date:FORMAT}."""
    delimiter: str = ","
    """The character between the cells of a CSV file. That of an input file is detected unless this is given."""
    encoding: str = "utf-8"
    """The encoding of CSV files and of JSON input. With utf-8-sig, output starts with the mark that Excel needs."""
    header: bool = True
    """Whether a CSV file starts with the columns' names."""
    escape_formulas: bool = True
    """Puts ' before CSV text that a spreadsheet would run as a formula."""
    delivery: Annotated[Literal["append", "atomic"] | None, BeforeValidator(lowered)] = None
    """With atomic, a file appears only when it is complete. That is the default, except for a local file whose
    pattern has no {correlationId}, which runs append to."""
    manifest: bool = False
    """After an atomic file, writes NAME.manifest.json with its count of records and its SHA-256."""
    pickup_within: float | None = Field(default=None, ge=1, le=366 * 86400)
    """Seconds in which the receiver should take a delivered file away. The job's `notify` tells of one that stays."""

    @field_validator("input_directory", "output_directory")
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        if path and not path.startswith("/"):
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

    @field_validator("manifest")
    @classmethod
    def _of_a_whole_file(cls, manifest: bool, info: ValidationInfo) -> bool:
        given, keys = info.data, ("delivery", "sftp", "filename_pattern")
        if manifest and set(keys) <= given.keys() and not _is_atomic(*(given[key] for key in keys)):
            raise ValueError('describes a complete file, so it needs "delivery": "atomic". Set that, or remove this.')
        return manifest

    @model_validator(mode="after")
    def _has_a_directory(self) -> Self:
        if not self.input_directory and not self.output_directory:
            raise ValueError('needs "outputDirectory", "inputDirectory" or both. Add one.')
        return self

    @property
    def is_atomic(self) -> bool:
        return _is_atomic(self.delivery, self.sftp, self.filename_pattern)

    def directory(self, role: Literal["input", "output"]) -> str:
        if path := self.input_directory if role == "input" else self.output_directory:
            return path
        raise UsageError(f'The profile has no "{role}Directory". Add that key.')

    def lacks(self, role: Literal["source", "target"]) -> str | None:
        if role == "source":
            return None if self.input_directory else "inputDirectory"
        return None if self.output_directory else "outputDirectory"

    @classmethod
    def is_harmless(cls, key: str) -> bool:
        return not key.startswith("sftp") or super().is_harmless(key)

    def local_paths(self) -> Iterator[tuple[str, str]]:
        directories = {"inputDirectory": self.input_directory, "outputDirectory": self.output_directory}
        return ((key, path) for key, path in directories.items() if path and not self.sftp)

    def warnings(self) -> Iterator[str]:
        if self.sftp and not self.sftp.host_key.strip():
            yield "sftp has no hostKey, so no run can log in. `crossdock profile test` shows the server's."
        if not names_a_run(self.filename_pattern) and not self.is_atomic:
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

    @property
    def collection(self) -> dict[str, str]:
        """A file has no records that an update could hit, so no setting binds the ledger."""
        return {}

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
