"""Local features. An extractor is one file that defines `EXTRACTOR`, and one line in the table below."""

import importlib

from cbir.features.base import Detection, Extractor
from cbir.settings import require_choice

__all__ = ["EXTRACTORS", "Detection", "Extractor", "get_extractor"]

EXTRACTORS = {"sift": "cbir.features.sift"}


def get_extractor(name: str) -> Extractor:
    require_choice("features", name, tuple(EXTRACTORS))
    return importlib.import_module(EXTRACTORS[name]).EXTRACTOR
