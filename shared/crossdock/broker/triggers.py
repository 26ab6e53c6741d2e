"""The message that anyone may publish to start a run."""

from typing import Annotated, Any, Literal, Self
from uuid import uuid4

from pydantic import BeforeValidator, Field, field_validator, model_validator

from crossdock import exactjson
from crossdock.config.models import is_name
from crossdock.connectors.settings import Text
from crossdock.errors import Category
from crossdock.keys import join_key
from crossdock.models import Model
from crossdock.stages import Stage

Mode = Literal["incremental", "reconcile", "full", "replay"]
LetterId = Annotated[int, Field(ge=1, lt=1 << 63)]


def _as_key(value: object) -> object:
    if isinstance(value, list) and value and all(type(part) in (str, int) for part in value):
        return join_key([str(part) for part in value])
    return str(value) if type(value) is int else value


class Trigger(Model):
    job: str
    correlation_id: str = Field(default_factory=lambda: str(uuid4()))
    mode: Mode = "incremental"
    mappings: Annotated[list[str], Field(min_length=1)] | None = None
    keys: Annotated[list[Annotated[Text, BeforeValidator(_as_key)]], Field(min_length=1)] | None = None
    limit: Annotated[int, Field(ge=1, lt=1 << 63, strict=True)] | None = None
    dead_letters: Annotated[list[LetterId], Field(min_length=1)] | None = None
    stage: Stage | None = None
    match: Text | None = None
    category: Category | None = None
    cause: Annotated[str, Field(pattern="^[0-9a-f]{16}$")] | None = None
    raw: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, value: object) -> object:
        return {key: inner for key, inner in value.items() if inner is not None} if isinstance(value, dict) else value

    @field_validator("correlation_id")
    @classmethod
    def _plain(cls, text: str) -> str:
        if not is_name(text) or len(text) > 64:
            raise ValueError("must be 1 to 64 letters, digits, - and _.")
        return text

    @model_validator(mode="after")
    def _fits_the_mode(self) -> Self:
        if self.mode != "replay" and (self.dead_letters or self.stage or self.match):
            raise ValueError('deadLetters, stage and match choose dead letters. Add "mode": "replay".')
        if self.mode != "replay" and (self.category or self.cause):
            raise ValueError('category and cause choose dead letters. Add "mode": "replay".')
        if self.raw is not None and len(self.dead_letters or ()) != 1:
            raise ValueError("raw replaces the source record of one dead letter. Name exactly one, by its id.")
        return self

    @property
    def moves_cursors(self) -> bool:
        return self.mode != "replay" and not self.keys

    def document(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)

    def body(self) -> bytes:
        """For a run that is stored already, which has the rest."""
        return exactjson.encode(self.model_dump(by_alias=True, include={"job", "correlation_id", "mode"}))
