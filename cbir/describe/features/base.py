"""What every extractor gives: keypoints at once, descriptors on request."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

_MOST_ENLARGEMENT = 3.0
_DARK = 50  # a mean grey level
_LEAST_CONTRAST_UNIT = 1 / 3  # below this, JPEG noise would pass for keypoints


@dataclass(frozen=True)
class Detection:
    """The keypoints of one picture. Lengths are in its pixels, whose top left corner is at 0, 0."""

    xy: np.ndarray
    """n × 2, float32."""
    scale: np.ndarray
    """n, float32: about the σ of the blob that the keypoint marks."""
    strength: np.ndarray
    """n, float32: the detector's response."""
    describe: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    """Row numbers → their descriptors (rows × dimensions, float32) and angles (radians, x towards y)."""
    shape: np.ndarray | None = None
    """n × 3, of the response's peak: its roundness from 0 to 1, and its sharpness across the picture and in scale."""

    def __len__(self) -> int:
        return len(self.xy)


@dataclass(frozen=True)
class Extractor:
    version: int
    """Raise it when descriptors change: an index is searchable only with the version that made it."""
    dimensions: int
    detect: Callable[[np.ndarray, int], Detection]
    """RGB pixels, and the longer side that a small picture may be enlarged to → keypoints."""
    mirror: Callable[[np.ndarray], np.ndarray] | None = None
    """Descriptors → those of the same keypoints in the mirrored picture."""
    dense: bool = False
    """Patches on a grid, ranked as a plain bag of features. `detect` then also takes the grid's `side`."""
    soft_width: float = 0.1
    """The usual σ of soft word assignment, in the descriptors' units. This one suits those of length 1."""


def enlarged_grey(pixels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The grey picture, enlarged if small so that fine detail gives keypoints, and its x and y zoom."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    height, width = grey.shape
    zoom = min(_MOST_ENLARGEMENT, size / max(width, height), math.sqrt(0.75 * size**2 / grey.size))
    if zoom > 1.1:
        grey = cv2.resize(grey, (round(width * zoom), round(height * zoom)), interpolation=cv2.INTER_CUBIC)
    return grey, np.array([grey.shape[1] / width, grey.shape[0] / height], np.float32)


def contrast_unit(grey: np.ndarray) -> float:
    """What a grey level is worth: 1, but less in a dark picture, where even a clear corner spans only a few."""
    return min(1.0, max(cv2.mean(grey[::8, ::8])[0] / _DARK, _LEAST_CONTRAST_UNIT))
