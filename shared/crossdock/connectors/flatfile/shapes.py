"""Finds the lists and the CSV columns in a payload's shape."""

from collections.abc import Iterator

from crossdock.mapping.shape import ListOf, Shape

Route = tuple[str | int, ...]


def nodes(shape: dict[str, Shape], *, nested: bool, prefix: str = "") -> Iterator[tuple[str, Shape]]:
    """Each field's dotted path and shape; with `nested`, those inside lists too."""
    for name, inner in shape.items():
        yield prefix + name, inner
        while nested and isinstance(inner, ListOf):
            inner = inner.element
        if isinstance(inner, dict):
            yield from nodes(inner, nested=nested, prefix=f"{prefix}{name}.")


def lists(shape: dict[str, Shape], *, nested: bool) -> list[str]:
    """Paths that are lists, or that only data can tell from one."""
    return [path for path, inner in nodes(shape, nested=nested) if not isinstance(inner, dict)]


def cells(shape: dict[str, Shape], row_per: str | None, only: str | None = None) -> dict[str, Route]:
    """Each column's dotted path and the way to its value. With `only`, that one path, if it can exist."""
    if only is None:
        return dict(_leaves(shape, (), row_per))
    route = _route(shape, only.split("."), (), row_per)
    return {only: route} if route else {}


def _dotted(route: Route) -> str:
    return ".".join(map(str, route))


def _leaves(shape: Shape, route: Route, row_per: str | None) -> Iterator[tuple[str, Route]]:
    if isinstance(shape, ListOf) and _dotted(route) == row_per:
        shape = shape.element
    if not isinstance(shape, dict) or (route and not shape):
        yield _dotted(route), route
        return
    for name, inner in shape.items():
        yield from _leaves(inner, (*route, name), row_per)


def _route(shape: Shape, parts: list[str], route: Route, row_per: str | None) -> Route | None:
    if isinstance(shape, ListOf) and _dotted(route) == row_per:
        shape = shape.element
    if not parts or shape is None:
        return (*route, *(int(part) if part.isdecimal() else part for part in parts))
    if isinstance(shape, ListOf):
        return _route(shape.element, parts[1:], (*route, int(parts[0])), row_per) if parts[0].isdecimal() else None
    for length in range(len(parts), 0, -1):
        if (name := ".".join(parts[:length])) in shape:
            return _route(shape[name], parts[length:], (*route, name), row_per)
    return None
