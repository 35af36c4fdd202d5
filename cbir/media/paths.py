"""Which folders hold a path, and its one true name."""

import functools
import os
import unicodedata
from collections.abc import Container, Iterable, Iterator


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def enclosing(path: str, places: Container[str]) -> str | None:
    """The innermost of these places that is the path or holds it."""
    return next((place for place in lineage(path) if place in places), None)


def real_paths(paths: Iterable[str]) -> list[str]:
    """Each with its links resolved, and spelt as its folders list it.

    macOS, and memory cards anywhere, find a name in any case or Unicode form, which `realpath` leaves as it was typed.
    """

    @functools.cache
    def listing(folder: str) -> dict[str, str]:
        try:
            names = os.listdir(folder)
        except OSError:
            return {}
        return {_folded(name): name for name in names} | {name: name for name in names}

    @functools.cache
    def spelt(path: str) -> str:
        folder, name = os.path.split(path)
        if not name:
            return path
        folder = spelt(folder)
        others = {name.swapcase(), *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))} - {name}
        if any(os.path.lexists(os.path.join(folder, other)) for other in others) and os.path.lexists(path):
            name = listing(folder).get(name) or listing(folder).get(_folded(name), name)
        return os.path.join(folder, name)

    return [spelt(os.path.realpath(path)) for path in paths]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()
