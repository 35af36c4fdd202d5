"""Small types that several packages share."""

import os
from collections.abc import Callable
from dataclasses import dataclass

PathName = str | os.PathLike[str]

Point = tuple[float, float]

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""

Confirm = Callable[[str], bool]
"""Is asked a question, and answers whether to go ahead."""


def as_question(confirm: bool | Confirm) -> Confirm:
    return confirm if callable(confirm) else lambda question: bool(confirm)


@dataclass(frozen=True)
class Skipped:
    """A file that was left out, and why."""

    path: str
    reason: str
