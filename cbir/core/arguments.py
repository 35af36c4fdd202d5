"""Checks of what a caller passes in. Each failure is a UsageError that names the argument."""

import os
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

from cbir.core.errors import UsageError
from cbir.core.interface import option

_LARGEST_COUNT = 2**31 - 1


def require_count(field: str, value: object, least: int = 0, most: int = _LARGEST_COUNT) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        bounds = f"of at least {least}" if most == _LARGEST_COUNT else f"from {least} to {most}"
        raise UsageError(f"{option(field)} is {_shown(value)}: give a whole number {bounds}")


def require_number(field: str, value: Any, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise UsageError(f"{option(field)} is {_shown(value)}: give a number from {least:g} to {most:g}")


def require_fraction(field: str, value: object) -> None:
    require_number(field, value, 0, 1)


def require_choice(field: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{option(field)} is {_shown(value)}: choose from {', '.join(choices)}")


def require_type(field: str, value: object, kind: Any, wanted: str) -> None:
    """`kind` is whatever `isinstance` takes, and `wanted` says it in words."""
    if not isinstance(value, kind):
        raise UsageError(f"{option(field)} is {_shown(value)}: give {wanted}")


def as_path(value: object) -> str:
    """The path that a caller means, with `~` expanded."""
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or "\0" in path:
        raise UsageError(f"{_shown(value)} is no path: give the name of a file or folder, as a str or a Path")
    return os.path.expanduser(path)


def as_paths(*values: object) -> list[str]:
    """Each value is a path, or a list or other collection of paths."""
    paths = []
    for value in values:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes):
            paths += [as_path(item) for item in value]
        else:
            paths.append(as_path(value))
    return paths


def _shown(value: object) -> str:
    """A plain value itself. Anything else could fill a screen, so only its type is named."""
    if isinstance(value, str):
        return repr(value)
    return str(value) if value is None or isinstance(value, Real) else f"a value of type {type(value).__name__}"
