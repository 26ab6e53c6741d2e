"""What a user or an API key may do. Each role includes those before it."""

from contextvars import ContextVar
from typing import Literal

Role = Literal["viewer", "operator", "admin"]
ROLES: tuple[Role, ...] = ("viewer", "operator", "admin")

caller_role: ContextVar[Role] = ContextVar("caller_role", default="admin")
"""The role of whoever asked, over HTTP, for what is being done. Commands have no roles, and may see everything."""


def caller_is(role: Role) -> bool:
    return ROLES.index(caller_role.get()) >= ROLES.index(role)
