"""Global descriptors: vectors for a picture as a whole. They rank the pictures that local features say little about."""

from collections.abc import Mapping

import numpy as np

from cbir.core.compact import Levels
from cbir.core.records import GlobalDescriptors
from cbir.describe.descriptors import colour, texture
from cbir.describe.descriptors.base import GlobalDescriptor, Scene, thumbnail_of

DESCRIPTORS: dict[str, GlobalDescriptor] = {"colour": colour.DESCRIPTOR, "texture": texture.DESCRIPTOR}
"""Those that every index has. One with a neural model also has that model's, from `embedding.py`."""


def describe_globally(
    pixels: np.ndarray, saliency: np.ndarray, descriptors: Mapping[str, GlobalDescriptor]
) -> GlobalDescriptors:
    """From RGB pixels and their saliency map."""
    scene = Scene(pixels, thumbnail_of(pixels), saliency)
    return {name: each.as_bytes(each.describe(scene)) for name, each in descriptors.items()}


def compact_levels(descriptors: Mapping[str, GlobalDescriptor]) -> Levels:
    return {name: (each.dimensions, each.levels) for name, each in descriptors.items()}
