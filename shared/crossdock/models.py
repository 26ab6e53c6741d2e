"""The base of every configuration model: camelCase keys, and no key that it does not know."""

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel


class Model(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,
        hide_input_in_errors=True,
        use_attribute_docstrings=True,
    )
