"""RootSIFT: Lowe, IJCV 2004, with the square root of Arandjelović and Zisserman, CVPR 2012.

It is several times cheaper than OpenCV's because the picture is not doubled first, only the kept keypoints
are described, and each is read from a fixed grid of samples rather than from every pixel around it.
"""

import functools
import math

import numpy as np

from cbir.describe.features.base import Detection, Extractor, contrast_unit, enlarged_grey
from cbir.describe.features.scale_space import BASE_SIGMA, COLUMNS, SCALES, build_pyramid, find_extrema
from cbir.describe.kernels import helper, kernel

_ANGLE_BINS = 36
_ANGLE_GRID, _ANGLE_STEP = 13, 0.8  # samples a side, and the σ between them
_GRID, _STEP = 18, 0.9  # 16 × 16 gradients
_BOTTOM = 2 * _GRID**2  # the two pixels above each sample come first, and from here the two below
_CLIP = 0.2  # of the descriptor's length, so that one hard edge cannot outweigh the rest
_DIMENSIONS = 128  # 4 × 4 cells of 8 directions
_ROW_BINS = 16 * 8
_COLUMNS_START = 16 * _ROW_BINS  # after the bins of each row of gradients come those of each row of cells
_POOLED_BINS = _COLUMNS_START + 4 * _ROW_BINS
_SMOOTHED_START = _ANGLE_BINS + 12  # the smoothed angles share their array with the raw ones, and follow them

f32 = np.float32


def _window(side: int, sigma: float) -> np.ndarray:
    """Gaussian weights for a flattened grid, zero on the rim, where there is no gradient."""
    bell = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2)
    bell[[0, -1]] = 0
    return np.outer(bell, bell).astype(f32).ravel()


def _offsets(side: int) -> np.ndarray:
    """x and y from the centre, for a flattened grid."""
    return np.ascontiguousarray(np.mgrid[:side, :side][::-1].reshape(2, -1) - (side - 1) / 2, f32)


_ANGLE_WINDOW = _window(_ANGLE_GRID, 2.6)
_WINDOW = _window(_GRID, 8.0)
_ANGLE_OFFSETS, _OFFSETS = _offsets(_ANGLE_GRID), _offsets(_GRID)
_CELL_WEIGHTS = (1 - abs(np.arange(16) - 1.5 - 4 * np.arange(4)[:, None]) / 4).clip(0).astype(f32)
_MIRRORED = np.arange(_DIMENSIONS).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def detect(pixels: np.ndarray, size: int) -> Detection:
    grey, zoom = enlarged_grey(pixels, size)
    octaves, unit = build_pyramid(grey), contrast_unit(grey)
    found = [find_extrema(levels, unit) for levels in octaves]
    octave = np.repeat(np.arange(len(found)), [len(points) for points in found])
    points = np.concatenate([np.empty((0, COLUMNS), f32), *found])
    spacing = np.exp2(octave, dtype=f32)
    return Detection(
        xy=(points[:, :2] * spacing[:, None] + f32(0.5)) / zoom,
        scale=BASE_SIGMA * np.exp2(points[:, 2] / SCALES) * spacing / zoom[0],
        strength=points[:, 3] / f32(unit),
        describe=functools.partial(_describe, octaves, octave, points),
        shape=points[:, 4:],
    )


def mirror(descriptors: np.ndarray) -> np.ndarray:
    return descriptors.take(_MIRRORED, axis=1)


def _describe(
    octaves: list[np.ndarray], octave: np.ndarray, points: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    descriptors, angles = np.empty((len(rows), _DIMENSIONS), f32), np.empty(len(rows), f32)
    chosen, (patch, magnitude, turn) = points[rows], np.zeros((3, _GRID * _GRID), f32)
    # Keypoints were found in reading order, so describing them in that order keeps the pyramid in cache.
    order = np.argsort(rows)
    bounds = np.searchsorted(octave[rows[order]], np.arange(len(octaves) + 1))
    for levels, start, end in zip(octaves, bounds, bounds[1:], strict=False):
        _describe_octave(levels, chosen, order[start:end], patch, magnitude, turn, descriptors, angles)
    return descriptors, angles


@kernel
def _describe_octave(
    levels: np.ndarray,
    points: np.ndarray,
    rows: np.ndarray,
    patch: np.ndarray,
    magnitude: np.ndarray,
    turn: np.ndarray,
    descriptors: np.ndarray,
    angles: np.ndarray,
) -> None:
    histogram, fractions = np.empty(_POOLED_BINS, f32), np.empty(2 * len(patch), f32)
    corners, around = np.empty(len(patch), np.uint32), np.empty(2 * _BOTTOM, np.int16)
    for row in rows:
        x, y, level = points[row, 0], points[row, 1], points[row, 2]
        image, sigma = levels[int(level + 0.5)], BASE_SIGMA * 2.0 ** (level / SCALES)
        _sample(image, x, y, f32(sigma * _ANGLE_STEP), f32(0), _ANGLE_OFFSETS, corners, fractions, around, patch)
        _gradients(patch, _ANGLE_GRID, _ANGLE_WINDOW, magnitude, turn)
        angle = _dominant_angle(magnitude, turn, histogram)
        step_x, step_y = f32(sigma * _STEP * math.cos(angle)), f32(sigma * _STEP * math.sin(angle))
        _sample(image, x, y, step_x, step_y, _OFFSETS, corners, fractions, around, patch)
        _gradients(patch, _GRID, _WINDOW, magnitude, turn)
        _pool(magnitude, turn, histogram, descriptors[row])
        angles[row] = angle


@helper
def _sample(
    image: np.ndarray,
    x: f32,
    y: f32,
    step_x: f32,
    step_y: f32,
    grid: np.ndarray,
    corners: np.ndarray,
    fractions: np.ndarray,
    around: np.ndarray,
    patch: np.ndarray,
) -> None:
    """Read a square grid around x, y whose rows advance by the step. Outside the image the edge repeats."""
    height, width = image.shape
    last_x, last_y, flat = f32(width - 1.001), f32(height - 1.001), image.reshape(height * width)
    right, down = fractions[: len(patch)], fractions[len(patch) :]
    # Positions first, as that part vectorises.
    for k in range(grid.shape[1]):
        u, v = x + grid[0, k] * step_x - grid[1, k] * step_y, y + grid[0, k] * step_y + grid[1, k] * step_x
        u = f32(0) if u < 0 else last_x if u > last_x else u
        v = f32(0) if v < 0 else last_y if v > last_y else v
        column, row = np.int32(u), np.int32(v)
        corners[k], right[k], down[k] = row * np.int32(width) + column, u - f32(column), v - f32(row)
    # Then the four pixels around each, which has to be done one by one, and last the blend, which vectorises again.
    one, below = np.uint64(1), np.uint64(width)
    for k in range(grid.shape[1]):
        i = np.uint64(corners[k])  # unsigned indices skip Numba's wraparound check
        around[2 * k], around[2 * k + 1] = flat[i], flat[i + one]
        around[2 * k + _BOTTOM], around[2 * k + _BOTTOM + 1] = flat[i + below], flat[i + below + one]
    for k in range(grid.shape[1]):
        a, b = f32(around[2 * k]), f32(around[2 * k + 1])
        c, d = f32(around[2 * k + _BOTTOM]), f32(around[2 * k + _BOTTOM + 1])
        top, bottom = a + right[k] * (b - a), c + right[k] * (d - c)
        patch[k] = top + down[k] * (bottom - top)


@helper
def _gradients(patch: np.ndarray, side: int, window: np.ndarray, magnitude: np.ndarray, turn: np.ndarray) -> None:
    """Weighted magnitude, and direction as a share of a full turn, over the flattened grid."""
    for k in range(side * (side - 2)):
        i = k + side
        dx, dy = patch[i + 1] - patch[i - 1], patch[i + side] - patch[i - side]
        across, down = abs(dx), abs(dy)
        # A polynomial arctangent, good to 0.3°: unlike the library's, it vectorises.
        ratio = (down - across) / (down + across + f32(1e-9))
        share = f32(0.125) + ratio * (f32(0.15476) - f32(0.03055) * ratio * ratio)
        share = f32(0.5) - share if dx < 0 else share
        turn[i] = f32(1) - share if dy < 0 else share
        magnitude[i] = math.sqrt(dx * dx + dy * dy) * window[i]


@helper
def _dominant_angle(magnitude: np.ndarray, turn: np.ndarray, histogram: np.ndarray) -> float:
    bins = _ANGLE_BINS
    for i in range(3 * bins):
        histogram[i] = 0
    for i in range(_ANGLE_GRID, _ANGLE_GRID * (_ANGLE_GRID - 1)):
        position = turn[i] * f32(bins)
        low = np.uint32(position)
        upper_share = magnitude[i] * (position - f32(low))
        histogram[low] += magnitude[i] - upper_share
        histogram[low + np.uint32(1)] += upper_share
    histogram[0] += histogram[bins]
    for i in range(8):  # repeat the start after the end, so that smoothing needs no wrapping
        histogram[bins + i] = histogram[i]
    smooth, best = histogram[_SMOOTHED_START:], 1
    for i in range(bins + 2):
        smooth[i] = (
            histogram[i] + histogram[i + 6]
            + 4 * (histogram[i + 1] + histogram[i + 5])
            + 8 * (histogram[i + 2] + histogram[i + 4])
            + 10 * histogram[i + 3]
        )  # fmt: skip
    for i in range(2, bins + 1):
        if smooth[i] > smooth[best]:
            best = i
    left, peak, right = smooth[best - 1], smooth[best], smooth[best + 1]
    return (best + 3 + (right - left) / (2 * (2 * peak - left - right) + 1e-9)) * (2 * math.pi / bins)


@helper
def _pool(magnitude: np.ndarray, turn: np.ndarray, bins: np.ndarray, out: np.ndarray) -> None:
    """Pool 16 × 16 gradients into 4 × 4 cells of 8 directions. Each has its own bins, so that the sums vectorise."""
    for i in range(_COLUMNS_START):
        bins[i] = 0
    for y in range(16):
        for x in range(16):
            i, first = (y + 1) * _GRID + x + 1, y * _ROW_BINS + x * 8
            position = turn[i] * f32(8)
            low = np.int32(position)
            upper = magnitude[i] * (position - f32(low))
            bins[first + (low & 7)], bins[first + ((low + 1) & 7)] = magnitude[i] - upper, upper
    for down in range(4):
        for i in range(_ROW_BINS):
            total = f32(0)
            for y in range(16):
                if _CELL_WEIGHTS[down, y] > 0:
                    total += _CELL_WEIGHTS[down, y] * bins[y * _ROW_BINS + i]
            bins[_COLUMNS_START + down * _ROW_BINS + i] = total
    for down in range(4):
        for across in range(4):
            for i in range(8):
                total = f32(0)
                for x in range(16):
                    total += _CELL_WEIGHTS[across, x] * bins[_COLUMNS_START + down * _ROW_BINS + x * 8 + i]
                out[down * 32 + across * 8 + i] = total
    energy, total = f32(0), f32(1e-12)
    for i in range(_DIMENSIONS):
        energy += out[i] * out[i]
    limit = f32(_CLIP) * math.sqrt(energy)
    for i in range(_DIMENSIONS):
        out[i] = limit if out[i] > limit else abs(out[i])
        total += out[i]
    for i in range(_DIMENSIONS):
        out[i] = math.sqrt(out[i] / total)


EXTRACTOR = Extractor(version=1, dimensions=_DIMENSIONS, detect=detect, mirror=mirror)
