"""Global descriptors: vectors for a picture as a whole. They rank the pictures that local features say little about."""

from collections.abc import Iterable

import numpy as np

from cbir.core.compact import Levels
from cbir.core.records import GlobalDescriptors
from cbir.describe.descriptors import colour, texture
from cbir.describe.descriptors.base import GlobalDescriptor, Scene, thumbnail_of

DESCRIPTORS: dict[str, GlobalDescriptor] = {"colour": colour.DESCRIPTOR, "texture": texture.DESCRIPTOR}
DEFAULT_DESCRIPTORS = ("colour", "texture")


def describe_globally(pixels: np.ndarray, saliency: np.ndarray, names: Iterable[str]) -> GlobalDescriptors:
    """From RGB pixels and their saliency map."""
    scene = Scene(pixels, thumbnail_of(pixels), saliency)
    return {name: _as_bytes(DESCRIPTORS[name].describe(scene)) for name in names}


def _as_bytes(vector: np.ndarray) -> np.ndarray:
    return np.rint(vector * 127 / np.abs(vector).max().clip(1e-12)).astype(np.int8)


def compact_levels(names: Iterable[str]) -> Levels:
    return {name: (DESCRIPTORS[name].dimensions, DESCRIPTORS[name].levels) for name in names}
