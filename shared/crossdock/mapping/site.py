"""A place in a mapping. Compiling notes each problem at its place and carries on, to find them all."""

from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel

from crossdock import checking
from crossdock.errors import ConfigurationError, Problem

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Site:
    path: tuple[str | int, ...] = ()
    problems: list[Problem] = field(default_factory=list)

    def at(self, *steps: str | int) -> "Site":
        return Site((*self.path, *steps), self.problems)

    def report(self, message: str) -> None:
        problem = Problem(self.path, message)
        if problem not in self.problems:
            self.problems.append(problem)

    def is_sound(self) -> bool:
        """Whether nothing has been reported here or below."""
        return all(problem.path[: len(self.path)] != self.path for problem in self.problems)

    def parse(self, model: type[M], value: object) -> M | None:
        """The model without the keys that are wrong, so that the others can still be checked."""
        try:
            return checking.parse(model, value)
        except ConfigurationError as error:
            for problem in error.problems:
                self.at(*problem.path).report(problem.message)
            wrong = {problem.path[0] for problem in error.problems if problem.path}
        try:
            keys = value.items() if isinstance(value, dict) else ()
            return checking.parse(model, {key: each for key, each in keys if key not in wrong})
        except ConfigurationError:
            return None
