"""Reads a request's query and body. Nothing in them is passed over, since an ignored filter chooses too much."""

from collections import Counter
from typing import Annotated, Any, TypeVar

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, field_validator

from crossdock.checking import parse
from crossdock.config.files import parse_json
from crossdock.errors import ConfigurationError, Problem, UsageError, suggest
from crossdock.models import Model

M = TypeVar("M", bound=BaseModel)

JobName = Annotated[str, Field(description="The job's name.")]


def _never_null(schema: dict[str, Any]) -> None:
    for field in schema["properties"].values():
        if len(kinds := field.get("anyOf", ())) == 2 and kinds[1] == {"type": "null"}:
            field.update(field.pop("anyOf")[0])
        if field.get("default") is None:
            field.pop("default", None)


class Choice(Model):
    """A query, or a body in which a key that is left out chooses more. So none may be null."""

    model_config = ConfigDict(json_schema_extra=_never_null)

    @field_validator("*", mode="before")
    @classmethod
    def _not_null(cls, value: object) -> object:
        if value is None:
            raise ValueError("must not be null. Give it a value, or leave it out.")
        return value


def read_query(model: type[M], request: Request) -> M:
    known = _keys(model)
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in known:
            hint = suggest(name, known) if known else "This route takes none."
            raise ConfigurationError([Problem((name,), f"unknown query parameter. {hint}")])
        if count > 1:
            raise ConfigurationError([Problem((name,), "stands more than once in the query. Give it once.")])
    return parse(model, dict(request.query_params))


async def read_body(model: type[M], request: Request) -> M:
    """No body is the same as {}."""
    data = await request.body()
    try:
        value = parse_json(data, "the body") if data.strip() else {}
    except ValueError as error:
        raise UsageError(f"The request cannot be read: {error}") from None
    if not isinstance(value, dict):
        raise ConfigurationError([Problem((), "The body must be a JSON object, written in { }.")])
    if value and model is Model:
        raise ConfigurationError([Problem((), "This route takes no body. Leave it out.")])
    return parse(model, value)


def _keys(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]
