"""What must hold of our parsers whatever text they get. The tests and `make fuzz` share these properties."""

from support.fuzzing import configuration, files, values, web
from support.fuzzing.properties import PROPERTIES

__all__ = ["PROPERTIES", "configuration", "files", "values", "web"]
