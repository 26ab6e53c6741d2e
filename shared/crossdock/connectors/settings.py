"""The configuration keys that every connector takes. Its own models add to these."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from crossdock.connectors.scale import spelled_cursor
from crossdock.errors import Problem
from crossdock.mapping.shape import Shape
from crossdock.models import Model

Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Names = Annotated[
    list[Text],
    Field(min_length=1),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value, str | list[str]),
]
CursorValue = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if type(value) in (int, Decimal) else value, str | float),
    AfterValidator(spelled_cursor),
]


class Profile(Model):
    """Keys of type SecretStr are credentials: they are stored encrypted and never shown."""

    connector: str
    """The kind of system."""

    def warnings(self) -> Iterable[str]:
        return []


class Extraction(Model):
    key: Names
    """The field that identifies a record, or a list of fields."""
    cursor: Text | None = None
    """A field that rises whenever the record changes. Without one, every run reads everything."""
    lookback: float = Field(default=60, ge=0, le=366 * 86400)
    """Seconds before the saved cursor that a run looks at again, for ties and late commits."""
    since: CursorValue | None = None
    """The cursor value at which a first run starts."""
    fail_on_empty: bool = False
    """Fails a run that finds nothing."""

    @property
    def cursor_basis(self) -> str:
        """What a saved cursor is a value of. One saved on another basis is not applied."""
        return self.cursor or ""

    def problems(self) -> list[Problem]:
        if self.since and not self.cursor:
            return [Problem(("since",), 'needs "cursor", the field that it is a value of. Add that key.')]
        return []


class Execution(Model):
    skip_unchanged: bool | None = None
    """Skips a payload equal to the last one delivered. True, except for a file fed without a cursor."""

    def problems(self, shape: dict[str, Shape]) -> list[Problem]:
        """What does not fit payloads of this shape."""
        return []
