"""What a global descriptor is given, and what it has to provide."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from cbir.media.pixels import halved

_THUMBNAIL_AREA = 160 * 120
_SIDE_STEP = 8  # so that the thumbnail can be halved three times
_FEWEST_STEPS, _MOST_STEPS = 2, 150


@dataclass(frozen=True, eq=False)
class Scene:
    """A picture as a whole."""

    pixels: np.ndarray
    """Height × width × 3, uint8, RGB."""
    thumbnail: np.ndarray
    """The same at about 160 × 120."""
    saliency: np.ndarray
    """Its GBVS map."""


def _scaled_to_peak(vector: np.ndarray) -> np.ndarray:
    return np.rint(vector * 127 / np.abs(vector).max().clip(1e-12)).astype(np.int8)


@dataclass(frozen=True)
class GlobalDescriptor:
    describe: Callable[[Scene], np.ndarray]
    """Gives a vector of any length: only its direction is kept."""
    dimensions: int
    similarity: Callable[[np.ndarray], np.ndarray]
    """Cosines → factors on a picture's score: 1 for the same picture, falling steeply towards 0."""
    version: Callable[[], str]
    """Changes with the vectors' meaning, so that an index made with another version is refused."""
    levels: tuple[int, ...] = (-32, 32)
    """The 2, 4 or 16 values, in rising order, that the compact form rounds its bytes to. By default, their signs."""
    as_bytes: Callable[[np.ndarray], np.ndarray] = _scaled_to_peak


def thumbnail_of(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    zoom = math.sqrt(_THUMBNAIL_AREA / (width * height))
    steps = [round(side * zoom / _SIDE_STEP) for side in (width, height)]
    size = tuple(min(max(count, _FEWEST_STEPS), _MOST_STEPS) * _SIDE_STEP for count in steps)
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = halved(pixels)
    return cv2.resize(pixels, size)
