"""Find where two aligned frames differ by more than resizing and compression would make them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from cbir.duplicates.alignment import Overlay, resized, structure
from cbir.duplicates.small_print import changed_print
from cbir.duplicates.transforms import CORNERS


class _Scale(NamedTuple):
    """One size of difference. Its limit grows with the pair's own noise, so a clean pair is held to a closer one."""

    sigma: float
    edge_allowance: float
    """Of the local range of values: resampling softens and shifts edges a little."""
    least: float
    most: float


_STROKES = _Scale(sigma=1.0, edge_allowance=0.2, least=10, most=32)
_PATCHES = _Scale(sigma=3.0, edge_allowance=0.1, least=4.5, most=12)
_COLOURS = _Scale(sigma=3.0, edge_allowance=0.3, least=5, most=20)
_NOISE_QUANTILE, _NOISE_GAIN = 0.99, 2.5
_NOISE_A_STEP = 0.1  # of a JPEG's quantisation. A nearly blank page has too few edges for the quantile to see them

# A faint mark on a plain ground, or a blurred spot, changes the values little, and the amount of texture much.
_TEXTURE_WINDOW, _TEXTURE_RATIO = 7, 2.0
_RINGING_WINDOW, _RINGING_SHARE = 13, 0.06  # JPEG rings through the whole block that holds an edge
_LEAST_TEXTURE, _TEXTURE_A_STEP = 0.7, 0.07

_TONE_CELL = 16
_TONE_QUANTILE = 0.75
_CLIPPED_LEVELS, _CLIPPING_ALLOWANCE = 8, 0.12
_TONE_LIMIT = 1.5  # levels, over the whole picture, beyond what a JPEG's rounding explains
_LEVELS_A_STEP = 1 / 24  # a block's mean is within a sixteenth of its quantisation step, and seldom so far out
_VIVID_QUANTILE, _LEAST_SATURATION_CHANGE = 0.98, 0.1

_STRUCTURE_PIXELS = 40_000
_MOST_BOXES, _BOX_CELLS = 12, 48


@dataclass(frozen=True, eq=False)
class Difference:
    mask: np.ndarray
    """On the overlay's grid: 255 where they differ."""
    is_recoloured: bool
    """Whether their tones or colours differ all over."""

    def __bool__(self) -> bool:
        return bool(self.is_recoloured or self.mask.any())

    def boxes(self) -> np.ndarray:
        """Round the largest areas that differ: n × 4 corners × 2, as fractions of the first frame."""
        if self.is_recoloured and not self.mask.any():
            return CORNERS[None]
        cells = cv2.resize(self.mask.astype(np.float32), (_BOX_CELLS, _BOX_CELLS), interpolation=cv2.INTER_AREA) > 0
        areas = cv2.connectedComponentsWithStats(cv2.dilate(cells.astype(np.uint8), None))[2][1:]
        largest = areas[np.argsort(-areas[:, cv2.CC_STAT_AREA])[:_MOST_BOXES]]
        return (largest[:, None, :2] + largest[:, None, 2:4] * CORNERS) / _BOX_CELLS


def find_difference(overlay: Overlay) -> Difference:
    frames, shared = (overlay.first, overlay.second), overlay.shared
    grids = [frame.jpeg for frame in frames if frame.jpeg]
    brightness_step = max((grid.steps[0, 0] for grid in grids), default=0)
    colour_step = max((grid.colour_step for grid in grids), default=0)
    # For Y, Cr, Cb and opacity.
    tests = [((_STROKES, _PATCHES), brightness_step), *[((_COLOURS,), colour_step)] * 2, ((_STROKES, _PATCHES), 0)]
    mask, is_recoloured = np.zeros_like(shared), False
    for number, (scales, step) in enumerate(tests[: max(len(frame.planes) for frame in frames)]):
        first, second = overlay.plane(number)
        change = cv2.subtract(first, second, mask=shared, dtype=cv2.CV_32F)
        for scale in scales:
            excess = _excess(change, first, scale)
            if excess.max() > scale.least:
                inside = resized(shared, excess.shape[::-1])[::2, ::2] > 0
                noise = np.quantile(excess[::2, ::2][inside], _NOISE_QUANTILE) if inside.any() else 0.0
                differs = excess > min(scale.least + _NOISE_GAIN * max(noise, _NOISE_A_STEP * step), scale.most)
                mask |= cv2.resize(differs.view(np.uint8), overlay.size, interpolation=cv2.INTER_NEAREST) * 255
        shift = _tone_shift(change, first, shared)
        if _COLOURS in scales:
            shift = max(shift, _saturation_shift(change, first, shared))
        is_recoloured |= shift > _TONE_LIMIT + _LEVELS_A_STEP * step
    difference = Difference(mask | _texture_change(overlay, brightness_step), is_recoloured)
    return difference or Difference(changed_print(overlay), is_recoloured=False)


def resemblance(overlay: Overlay) -> float:
    """The correlation of their edges, at a small size. It stays high under an edit, a filter or other colours."""
    small = Overlay(overlay.first, overlay.second, overlay.transform, _STRUCTURE_PIXELS)
    first, second = (structure(luma)[small.shared > 0].astype(np.float32) - 128 for luma in small.lumas)
    return float(first @ second / np.sqrt((first @ first) * (second @ second) + 1))


def _excess(change: np.ndarray, values: np.ndarray, scale: _Scale) -> np.ndarray:
    """The blurred change, less what the picture's edges allow. A wide blur is done at half the size."""
    sigma = scale.sigma
    if sigma > 2 and min(change.shape) > 1:
        half = change.shape[1] // 2, change.shape[0] // 2
        change, values, sigma = resized(change, half), resized(values, half), sigma / 2
    local_range = _local_range(cv2.GaussianBlur(values, (0, 0), sigma))
    blurred = np.abs(cv2.GaussianBlur(change, (0, 0), sigma))
    return cv2.addWeighted(blurred, 1, local_range, -scale.edge_allowance, 0, dtype=cv2.CV_32F)


def _texture_change(overlay: Overlay, step: float) -> np.ndarray:
    first, second = map(_texture, overlay.lumas)
    smoother = cv2.min(first, second)
    ringing = _RINGING_SHARE * cv2.dilate(smoother, np.ones((_RINGING_WINDOW,) * 2, np.uint8))
    excess = cv2.max(first, second) - _TEXTURE_RATIO * smoother - ringing
    inside = cv2.erode(overlay.shared, np.ones((_TEXTURE_WINDOW + 2,) * 2, np.uint8))
    return cv2.compare(excess, _LEAST_TEXTURE + _TEXTURE_A_STEP * step, cv2.CMP_GT) & inside


def _texture(luma: np.ndarray) -> np.ndarray:
    """The local mean size of the fine detail, in levels."""
    values = cv2.GaussianBlur(luma.astype(np.float32), (3, 3), 0)
    return cv2.blur(cv2.absdiff(values, cv2.blur(values, (5, 5))), (_TEXTURE_WINDOW,) * 2)


def _tone_shift(change: np.ndarray, values: np.ndarray, shared: np.ndarray) -> float:
    """How far a good part of the picture has moved, once the change is averaged over cells in which noise cancels.

    Ringing round black or white text is clipped on one side, and so does not cancel. That is allowed for.
    """
    cells = _cells(change)
    is_unclipped = cv2.inRange(values, _CLIPPED_LEVELS, 255 - _CLIPPED_LEVELS)
    clipped_edges = cv2.subtract(_local_range(values), is_unclipped)
    shifts = np.abs(resized(change, cells)) - _CLIPPING_ALLOWANCE * resized(clipped_edges, cells)
    inside = shifts[resized(shared, cells) > 127]
    return float(np.quantile(inside, _TONE_QUANTILE)) if len(inside) else 0.0


def _saturation_shift(change: np.ndarray, chroma: np.ndarray, shared: np.ndarray) -> float:
    """How far a gain on all colours has moved the most vivid, which may be too small a part for the tone shift."""
    cells = _cells(change)
    inside = resized(shared, cells) == 255
    changes, colours = resized(change, cells)[inside], resized(chroma, cells)[inside] - np.float32(128)
    gain = abs(changes @ colours) / (colours @ colours + 1)
    return float(gain * np.quantile(np.abs(colours), _VIVID_QUANTILE)) if gain > _LEAST_SATURATION_CHANGE else 0.0


def _cells(plane: np.ndarray) -> tuple[int, int]:
    return max(1, plane.shape[1] // _TONE_CELL), max(1, plane.shape[0] // _TONE_CELL)


def _local_range(values: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
