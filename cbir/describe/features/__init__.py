"""Local features. An extractor is one file that defines `EXTRACTOR`, and one line in the table below."""

import functools
import importlib
from dataclasses import replace

from cbir.core.arguments import require_choice
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.describe.features.base import Detection, Extractor

__all__ = ["EXTRACTORS", "Detection", "Extractor", "get_extractor"]

EXTRACTORS = {
    "sift": "cbir.describe.features.sift",
    "surf": "cbir.describe.features.surf",
    "color": "cbir.describe.features.color",
    "dense-sift": "cbir.describe.features.dense_sift",
}

_GRID_SIDES = range(2, 129)


def get_extractor(name: str) -> Extractor:
    """The name of a dense extractor may end in the side of its grid, as in `color:16`."""
    family, has_grid, side = name.partition(":")
    require_choice("features", family, tuple(EXTRACTORS))
    extractor = importlib.import_module(EXTRACTORS[family]).EXTRACTOR
    if not has_grid:
        return extractor
    if not extractor.dense:
        raise UsageError(
            f"{option('features')} is {name!r}, but {family} finds its own keypoints and has no grid: give {family}"
        )
    if side not in map(str, _GRID_SIDES):
        raise UsageError(
            f"{option('features')} is {name!r}: give the grid's side, from {_GRID_SIDES[0]} to {_GRID_SIDES[-1]}, "
            f"as in {family}:32"
        )
    return replace(extractor, detect=functools.partial(extractor.detect, side=int(side)))
