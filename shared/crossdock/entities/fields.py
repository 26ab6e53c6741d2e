"""An entity's fields by name and by path, for the tools that list them."""

from collections.abc import Iterator
from dataclasses import dataclass
from types import UnionType
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from crossdock.entities.base import Entity


@dataclass(frozen=True)
class Field:
    holds: type
    """In a list, that of one element. A free object is a `dict`."""
    is_list: bool
    is_required: bool
    description: str

    @property
    def part(self) -> type[BaseModel] | None:
        """The model of an object with fields of its own, such as an address."""
        return self.holds if issubclass(self.holds, BaseModel) else None


def fields_of(model: type[BaseModel]) -> dict[str, Field]:
    """Those that every entity has come last."""
    declared = sorted(model.model_fields.items(), key=lambda each: each[0] in Entity.model_fields)
    return {info.alias or name: _field(info) for name, info in declared}


def paths_of(model: type[BaseModel]) -> Iterator[tuple[str, Field]]:
    """Leads into objects, and stops at lists."""
    for name, field in fields_of(model).items():
        yield name, field
        if field.part and not field.is_list:
            yield from ((f"{name}.{path}", inner) for path, inner in paths_of(field.part))


def _field(info: FieldInfo) -> Field:
    given: Any = get_args(info.annotation)[0] if isinstance(info.annotation, UnionType) else info.annotation
    is_list = get_origin(given) is list
    one = get_args(given)[0] if is_list else given
    return Field(get_origin(one) or one, is_list, info.is_required(), info.description or "")
