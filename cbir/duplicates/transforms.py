"""Affine maps from one picture into another, as 3 × 3 matrices on fractions of each one's width and height."""

import itertools
from collections.abc import Sequence

import numpy as np

CORNERS = np.array([(0.0, 0.0), (1, 0), (1, 1), (0, 1)])
_GRID = (np.indices((40, 40)).reshape(2, -1).T + 0.5) / 40


def _frame_map(is_transposed: bool, flips: Sequence[int]) -> np.ndarray:
    linear = np.diag(flips) @ (np.eye(2)[::-1] if is_transposed else np.eye(2))
    return from_affine(np.column_stack([linear, np.less(flips, 0)]))


def from_affine(affine: np.ndarray) -> np.ndarray:
    return np.vstack([affine, (0.0, 0.0, 1.0)])


FRAME_MAPS = [_frame_map(turn, flips) for turn in (False, True) for flips in itertools.product((1, -1), repeat=2)]
"""The eight ways to lay one whole frame on another, by quarter turns and mirroring. The first is the identity."""


def apply(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ transform[:2, :2].T + transform[:2, 2]


def nearest_frame_map(transform: np.ndarray, tolerance: float) -> np.ndarray | None:
    """The one that puts every corner within this fraction of where the transform does, if any."""
    corners = apply(transform, CORNERS)
    return next((exact for exact in FRAME_MAPS if np.abs(apply(exact, CORNERS) - corners).max() < tolerance), None)


def area_ratio(transform: np.ndarray) -> float:
    """The first picture's frame, as a share of the second's."""
    return abs(float(np.linalg.det(transform[:2, :2])))


def share_inside(transform: np.ndarray) -> float:
    """How much of the first picture's frame lies within the second's."""
    points = apply(transform, _GRID)  # OpenCV's intersection of polygons fails on nearly equal ones
    return float(((points >= 0) & (points <= 1)).all(axis=1).mean())


def in_pixels(transform: np.ndarray, first_size: Sequence[float], second_size: Sequence[float]) -> np.ndarray:
    """The same map on OpenCV's coordinates, in which a pixel's centre is a whole number."""
    return _to_pixels(second_size) @ transform @ np.linalg.inv(_to_pixels(first_size))


def in_fractions(pixel_map: np.ndarray, first_size: Sequence[float], second_size: Sequence[float]) -> np.ndarray:
    return np.linalg.inv(_to_pixels(second_size)) @ pixel_map @ _to_pixels(first_size)


def zooms(transform: np.ndarray, first_size: Sequence[float], second_size: Sequence[float]) -> np.ndarray:
    """How many of the second picture's pixels one of the first's spans, across and down."""
    return np.linalg.norm(in_pixels(transform, first_size, second_size)[:2, :2], axis=0)


def _to_pixels(size: Sequence[float]) -> np.ndarray:
    return np.array([[size[0], 0, -0.5], [0, size[1], -0.5], [0, 0, 1]])
