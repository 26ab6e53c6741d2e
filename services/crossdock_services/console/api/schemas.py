"""The JSON Schemas of what routes take, which pydantic knows, and of what they give, which msgspec knows."""

import ast
import inspect
import textwrap
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, get_args, get_type_hints

import msgspec
from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

Schema = dict[str, Any]

COMPONENTS = "#/components/schemas/"


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def of_fields(model: type[BaseModel]) -> Schema:
    return model.model_json_schema(schema_generator=_Untitled)


def of_bodies(models: Iterable[type[BaseModel]]) -> tuple[dict[type, Schema], dict[str, Schema]]:
    """Each one's schema, and the components that those refer to."""
    found, shared = models_json_schema(
        [(it, "validation") for it in models], ref_template=COMPONENTS + "{model}", schema_generator=_Untitled
    )
    return {model: schema for (model, _), schema in found.items()}, shared.get("$defs", {})


def of_replies(kinds: list[Any]) -> tuple[list[Schema], dict[str, Schema]]:
    """msgspec describes what it would read, where a field with a default may be missing. A reply has them all."""
    schemas, components = msgspec.json.schema_components(kinds, ref_template=COMPONENTS + "{name}")
    for component in (it for it in components.values() if "properties" in it):
        component["required"] = list(component["properties"])
        for schema in component["properties"].values():
            schema.pop("default", None)
    for report in _reports_in(kinds, set()):
        notes = {name: note for base in reversed(report.__mro__) for name, note in _notes(base)}
        for field in msgspec.structs.fields(report):
            if field.name in notes:
                components[report.__name__]["properties"][field.encode_name]["description"] = notes[field.name]
    return list(schemas), components


def _reports_in(kinds: Iterable[Any], seen: set[type]) -> Iterator[type[msgspec.Struct]]:
    for kind in kinds:
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct) and kind not in seen:
            seen.add(kind)
            yield kind
            yield from _reports_in(get_type_hints(kind).values(), seen)
        yield from _reports_in(get_args(kind), seen)


def _notes(report: type) -> Iterator[tuple[str, str]]:
    """The docstrings under its own fields."""
    if issubclass(report, msgspec.Struct) and report is not msgspec.Struct:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(report))).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(note))):
                    yield name, inspect.cleandoc(note)
