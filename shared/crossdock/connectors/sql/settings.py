"""The configuration keys of the sql connector."""

from pydantic import Field, SecretStr, field_validator

from crossdock import urls
from crossdock.connectors.settings import Extraction, Names, Profile, Text
from crossdock.errors import Problem
from crossdock.models import Model


class SqlProfile(Profile):
    url: SecretStr
    """The database, as postgresql://user:password@host:port/name."""

    @field_validator("url")
    @classmethod
    def _readable(cls, url: SecretStr) -> SecretStr:
        if not url.get_secret_value().startswith(("postgresql://", "postgres://")):
            raise ValueError("must start with postgresql://")
        if not urls.is_well_formed(url.get_secret_value()):
            raise ValueError(urls.MALFORMED)
        return url


class Rows(Model):
    table: Text | None = None
    """A table or a view, as name or schema.name."""
    query: Text | None = None
    """Any SELECT, in place of a table."""

    def choice_problems(self, *path: str) -> list[Problem]:
        if (self.table is None) == (self.query is None):
            return [Problem(path, 'needs exactly one of "table" and "query".')]
        return []


class Child(Rows):
    on: dict[Text, Text] = Field(min_length=1)
    """Each of the child's columns, and the parent's column that it must equal."""
    order_by: Names = []  # noqa: RUF012
    """The child's column to sort by, or a list of them. Each may end in " desc"."""


class SqlExtraction(Extraction, Rows):
    children: dict[Text, Child] = {}  # noqa: RUF012
    """Lists of related rows, by the name under which each joins the record."""

    @property
    def cursor_basis(self) -> str:
        return ".".join(filter(None, (self.table, self.cursor)))

    def problems(self) -> list[Problem]:
        children = (child.choice_problems("children", name) for name, child in self.children.items())
        return [*super().problems(), *self.choice_problems(), *(each for some in children for each in some)]
