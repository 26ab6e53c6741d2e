"""What a mapping's records look like, as far as that is known without data."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class ListOf:
    element: "Shape"


# An object's fields in the mapping's order, a list, or None for one value or for what only data can tell.
Shape: TypeAlias = "dict[str, Shape] | ListOf | None"
