"""Patches on an even grid: Parikh, Zitnick and Chen, ECCV 2008.

A patch is 4 × 4 cells, and its neighbours lie one cell away, so that they overlap it by 75%. Neighbours share
their cells, which are therefore computed once. Cells have the picture's proportions.
"""

from collections.abc import Callable

import cv2
import numpy as np

from cbir.describe.features.base import Detection

SIDE = 64
"""Patches along each edge of the picture."""
CELLS_A_PATCH = 4
_SIGMAS_A_PATCH = 14.4  # as for SIFT


def cell_count(side: int) -> int:
    return side + CELLS_A_PATCH - 1


def resized(image: np.ndarray, side: int) -> np.ndarray:
    """A square of this many pixels a side, each the mean of what it covers."""
    height, width = image.shape[:2]
    if max(width, height) > side:
        image = cv2.resize(image, (min(width, side), min(height, side)), interpolation=cv2.INTER_AREA)
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_LINEAR)


def grid_patches(
    pixels: np.ndarray, cells: np.ndarray, finish: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> Detection:
    """From cells × cells × values, the patches in reading order. `finish` turns their values into descriptors."""
    count, _, depth = cells.shape
    side = count - CELLS_A_PATCH + 1
    # A patch's row of cells is one run of memory.
    windows = np.lib.stride_tricks.sliding_window_view(cells.reshape(count, -1), (CELLS_A_PATCH, CELLS_A_PATCH * depth))
    windows = windows[:, ::depth]
    cell_size = np.divide(pixels.shape[1::-1], count, dtype=np.float32)
    steps = np.arange(side, dtype=np.float32) + CELLS_A_PATCH / 2

    def describe(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = windows[rows // side, rows % side].reshape(len(rows), CELLS_A_PATCH**2 * depth)
        return finish(values), np.zeros(len(rows), np.float32)

    return Detection(
        xy=np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2) * cell_size,
        scale=np.full(side**2, np.sqrt(cell_size.prod()) * CELLS_A_PATCH / _SIGMAS_A_PATCH, np.float32),
        strength=np.ones(side**2, np.float32),
        describe=describe,
    )
