"""Predict which keypoints another photo would match, from the detector's output alone.

The idea is that of MPEG's CDVS (ISO/IEC 15938-13). `scripts/training/repeatability.py` trains the models.
"""

import functools
import math
from dataclasses import dataclass
from importlib import resources

import numpy as np

from cbir.core.arrays import unpack_arrays
from cbir.describe.features import Detection

_NEIGHBOURHOODS = 16  # along each side of the picture
_FAR_FROM_EDGE = 20  # σ: the descriptor's patch then lies well inside

f32 = np.float32


@dataclass(frozen=True, eq=False)
class RepeatabilityModel:
    """A network with one hidden layer, from the cues to the logarithm of the votes that a keypoint will win."""

    hidden_weights: np.ndarray
    """Units × cues."""
    hidden_biases: np.ndarray
    output_weights: np.ndarray

    def predict(self, cues: np.ndarray) -> np.ndarray:
        """Only the ratios between the results have a meaning."""
        hidden = self.hidden_weights @ cues
        hidden += self.hidden_biases[:, None]
        return np.exp(self.output_weights @ np.maximum(hidden, 0, out=hidden))


def model_file(features: str) -> str:
    return f"{features}-repeatability.npz"


@functools.cache
def shipped_model(features: str) -> RepeatabilityModel:
    return RepeatabilityModel(**unpack_arrays((resources.files("cbir") / "data" / model_file(features)).read_bytes()))


def keypoint_cues(keypoints: Detection, width: int, height: int) -> np.ndarray:
    """Cues × keypoints: how strong, large and well defined each is, where it lies, and how it compares nearby."""
    assert keypoints.shape is not None
    (x, y), count = keypoints.xy.T, len(keypoints)
    roundness, sharpness, sharpness_in_scale = keypoints.shape.T
    response = np.log(keypoints.strength)
    to_edge = np.minimum(np.minimum(x, width - x), np.minimum(y, height - y)) / keypoints.scale
    cell = grid_cells(keypoints.xy, width, height, _NEIGHBOURHOODS)
    neighbours = np.bincount(cell)[cell]
    cues = (
        response,
        response - response.mean(),
        response - np.bincount(cell, response)[cell] / neighbours,
        np.log(keypoints.scale / math.sqrt(width * height)),
        np.sqrt((x / width - 0.5) ** 2 + (y / height - 0.5) ** 2),
        np.log1p(np.minimum(to_edge, _FAR_FROM_EDGE)),
        roundness,
        np.sqrt(np.abs(sharpness)),
        np.sqrt(np.abs(sharpness_in_scale)),
        np.log(neighbours, dtype=f32),
        np.full(count, math.log(count), f32),
    )
    return np.array(cues, f32)


def grid_cells(xy: np.ndarray, width: int, height: int, side: int) -> np.ndarray:
    """The cell that each position lies in, of a grid with so many along each side."""
    column, row = (
        np.minimum((along * (side / size)).astype(np.int16), side - 1)
        for along, size in zip(xy.T, (width, height), strict=True)
    )
    return row * side + column
