"""Upright RootSIFT for every patch of a grid: 8 gradient directions in each of 4 × 4 cells."""

import cv2
import numpy as np

from cbir.describe.features.base import Detection, Extractor
from cbir.describe.features.grid import CELLS_A_PATCH, SIDE, cell_count, grid_patches, resized

_PIXELS_A_CELL = 4
_DIRECTIONS = 8
_CLIP = 0.2
_FLAT = 4.0  # a patch with far less gradient than this, in grey levels over its cells, fades to zero

f32 = np.float32

_BELL = np.exp(-0.5 * ((np.arange(CELLS_A_PATCH) - 1.5) / 2) ** 2)
_WINDOW = np.outer(_BELL, _BELL).repeat(_DIRECTIONS).astype(f32)
# A pixel is shared between the two nearest cell centres, so each cell gathers from twice its width.
_TENT = (1 - np.abs(np.arange(2 * _PIXELS_A_CELL) + 0.5 - _PIXELS_A_CELL) / _PIXELS_A_CELL) / _PIXELS_A_CELL


def detect(pixels: np.ndarray, size: int, side: int = SIDE) -> Detection:
    count = cell_count(side)
    grey = resized(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), count * _PIXELS_A_CELL)
    stretch = (pixels.shape[0] / pixels.shape[1]) ** 0.5  # undone, so that directions are the picture's own
    dx = cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1, scale=stretch / 2, borderType=cv2.BORDER_REPLICATE)
    dy = cv2.Sobel(grey, cv2.CV_32F, 0, 1, ksize=1, scale=1 / stretch / 2, borderType=cv2.BORDER_REPLICATE)
    return grid_patches(pixels, _pooled(_by_direction(dx, dy), count), _normalised)


def _by_direction(dx: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """Height × width × 8: each gradient's size, shared between its two nearest directions."""
    magnitude, angle = (plane.ravel() for plane in cv2.cartToPolar(dx, dy))
    position = angle * f32(_DIRECTIONS / (2 * np.pi))
    low = position.astype(np.int32)
    upper = magnitude * (position - low.astype(f32))
    planes = np.zeros(dx.size * _DIRECTIONS, f32)
    first = np.arange(0, planes.size, _DIRECTIONS)
    planes[first + (low & 7)] = magnitude - upper
    planes[first + (low + 1 & 7)] = upper
    return planes.reshape(*dx.shape, _DIRECTIONS)


def _pooled(planes: np.ndarray, count: int) -> np.ndarray:
    """Cells × cells × 8."""
    offsets = np.arange(len(_TENT)) - _PIXELS_A_CELL // 2
    sources = (np.arange(count)[:, None] * _PIXELS_A_CELL + offsets).clip(0, len(planes) - 1)
    weights = np.zeros((count, len(planes)), f32)
    np.add.at(weights, (np.arange(count)[:, None], sources), _TENT)
    return weights @ (weights @ planes.reshape(len(planes), -1)).reshape(count, -1, _DIRECTIONS)


def _normalised(values: np.ndarray) -> np.ndarray:
    values *= _WINDOW
    np.minimum(values, f32(_CLIP) * np.sqrt(np.einsum("ij,ij->i", values, values))[:, None], out=values)
    values *= 1 / (np.einsum("ij->i", values)[:, None] + f32(_FLAT))
    return np.sqrt(values, out=values)


EXTRACTOR = Extractor(version=1, dimensions=128, detect=detect, dense=True)
