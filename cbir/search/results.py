"""Answers, as the API returns them and as the command line and HTTP print them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from cbir.core.places import Located
from cbir.core.types import Point

CONFIDENCE_WORDS = ((0.95, "Almost certain"), (0.75, "Likely"), (0.25, "Possible"), (0.0, "Unlikely"))
"""Each with the least confidence that it stands for."""


@dataclass(frozen=True)
class Result(Located):
    """One indexed picture. Coordinates are pixels of the original, upright picture."""

    path: str | None
    """None for an item, as is `relative_path`."""
    score: float
    """From 0 to 1. By default a verified result scores above 0.5, and any other below."""
    verified: bool
    """Whether its features and the query's agree on one geometric mapping."""
    inliers: int
    region: list[Point] | None
    """Where the query's corners lie in it, from the query's top left round by its top right."""
    mirrored: bool
    width: int
    height: int
    relative_path: str | None
    """Within its root, for an index that is used away from the pictures."""
    id: int
    matches: np.ndarray = field(repr=False, compare=False)
    """Inliers × 4: x and y in the query, then x and y in this picture."""
    confidence: float | None
    """The chance, from 0 to 1, that it shows the query's object or place. A search by words has none."""
    key: str | None = None
    """An item's."""
    metadata: dict[str, Any] | None = None
    taken: str | None = None
    """When the camera recorded it, as ISO 8601."""
    page: int | None = None
    """From 1, in a PDF or a TIFF of several pages."""
    time: float | None = None
    """In seconds, in a video or an animation."""

    def to_dict(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "matches"}


@dataclass(frozen=True)
class Answer(Sequence[Result]):
    """The results of one query, best first."""

    query: str | None
    """The query's path if it was a file, or its words."""
    results: list[Result]
    ms: float
    error: str | None = None
    """In a batch, why this query could not be answered."""
    hint: str | None = None
    """What may help, if nothing was verified."""

    def __getitem__(self, position: Any) -> Any:
        return self.results[position]

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"query": self.query, "error": self.error}
        content = {"query": self.query, "results": [result.to_dict() for result in self], "ms": round(self.ms, 2)}
        return content | ({"hint": self.hint} if self.hint else {})


def match_text(result: Result) -> str:
    """How a verified result matches."""
    return f"{result.inliers} matching features" + (", mirrored" if result.mirrored else "")


def confidence_words(confidence: float) -> str:
    return next(words for least, words in CONFIDENCE_WORDS if confidence >= least)
