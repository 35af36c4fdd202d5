"""Which folders hold a path."""

import os
from collections.abc import Container, Iterator


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def enclosing(path: str, places: Container[str]) -> str | None:
    """The innermost of these places that is the path or holds it."""
    return next((place for place in lineage(path) if place in places), None)
