"""Colour patches: the mean red, green and blue, from 0 to 255, of each of a patch's 4 × 4 cells."""

import numpy as np

from cbir.describe.features.base import Detection, Extractor
from cbir.describe.features.grid import SIDE, cell_count, grid_patches, resized


def detect(pixels: np.ndarray, size: int, side: int = SIDE) -> Detection:
    return grid_patches(pixels, resized(pixels, cell_count(side)).astype(np.float32))


EXTRACTOR = Extractor(version=1, dimensions=48, detect=detect, dense=True, soft_width=30.0)
