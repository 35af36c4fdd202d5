"""RootSIFT: Lowe, IJCV 2004, with the square root of Arandjelović and Zisserman, CVPR 2012.

It is several times cheaper than OpenCV's because the picture is not doubled first, only the kept keypoints
are described, and each is read from a fixed grid of samples rather than from every pixel around it.
"""

import math
from functools import partial

import cv2
import numpy as np

from cbir.features.base import Detection, Extractor, enlarged_grey
from cbir.kernels import helper, kernel

_BASE_SIGMA = 1.2
_CAMERA_SIGMA = 0.5
_SCALES = 3  # an octave
_LEVELS = _SCALES + 3
_SMALLEST_OCTAVE = 16
_BORDER = 3
_MIN_CONTRAST = 1.0  # grey levels of the difference of Gaussians
_MAX_EDGE_RATIO = 10.0

_ANGLE_BINS = 36
_ANGLE_GRID, _ANGLE_STEP = 13, 0.8  # samples a side, and the σ between them
_GRID, _STEP = 18, 0.9  # 16 × 16 gradients
_CLIP = 0.2

f32 = np.float32


def _window(side: int, sigma: float) -> np.ndarray:
    """Gaussian weights for a flattened grid, zero on the rim, where there is no gradient."""
    bell = np.exp(-0.5 * ((np.arange(side) - (side - 1) / 2) / sigma) ** 2)
    bell[[0, -1]] = 0
    return np.outer(bell, bell).astype(f32).ravel()


_ANGLE_WINDOW = _window(_ANGLE_GRID, 2.6)
_WINDOW = _window(_GRID, 8.0)
_MIRRORED = np.arange(128).reshape(4, 4, 8)[::-1, :, -np.arange(8)].ravel()


def detect(pixels: np.ndarray, size: int) -> Detection:
    grey, zoom = enlarged_grey(pixels, size)
    octaves = _pyramid(grey)
    found = [_extrema(levels) for levels in octaves]
    octave = np.repeat(np.arange(len(found)), [len(points) for points in found])
    points = np.concatenate([np.empty((0, 4), f32), *found])
    spacing = np.exp2(octave, dtype=f32)
    return Detection(
        xy=(points[:, :2] * spacing[:, None] + f32(0.5)) / zoom,
        scale=_BASE_SIGMA * np.exp2(points[:, 2] / _SCALES) * spacing / zoom[0],
        strength=points[:, 3],
        describe=partial(_describe, octaves, octave, points),
    )


def mirror(descriptors: np.ndarray) -> np.ndarray:
    return descriptors.take(_MIRRORED, axis=1)


def _pyramid(grey: np.ndarray) -> list[np.ndarray]:
    """For each octave, levels × height × width of ever more blurred pictures."""
    shapes = []
    height, width = grey.shape
    while min(height, width) >= _SMALLEST_OCTAVE:
        shapes.append((_LEVELS, height, width))
        height, width = (height + 1) // 2, (width + 1) // 2
    # One block: the allocator keeps it for the next picture, whereas many small ones cost page faults.
    ends = np.cumsum([0, *map(math.prod, shapes)])
    block = np.empty(ends[-1], f32)
    octaves = [block[start:end].reshape(shape) for start, end, shape in zip(ends, ends[1:], shapes, strict=False)]

    sigmas = [_BASE_SIGMA * 2 ** (level / _SCALES) for level in range(_LEVELS)]
    for number, levels in enumerate(octaves):
        if number == 0:
            levels[1] = grey
            _blur(levels[1], levels[0], _CAMERA_SIGMA, _BASE_SIGMA)
        else:
            levels[0] = octaves[number - 1][_SCALES, ::2, ::2]
        for level in range(1, _LEVELS):
            _blur(levels[level - 1], levels[level], sigmas[level - 1], sigmas[level])
    return octaves


def _blur(source: np.ndarray, target: np.ndarray, sigma_now: float, sigma_wanted: float) -> None:
    sigma = math.sqrt(sigma_wanted**2 - sigma_now**2)
    taps = 2 * round(3 * sigma) + 1
    cv2.GaussianBlur(source, (taps, taps), sigma, dst=target)


def _extrema(levels: np.ndarray) -> np.ndarray:
    """Rows of x, y, fractional level and contrast."""
    _, height, width = levels.shape
    points = np.empty((height * width // 16, 4), f32)
    differences = np.zeros((3, _LEVELS - 1, width), f32)
    flags = np.zeros(width + 8 - width % 8, np.uint8)
    return points[: _scan(levels, differences, flags, flags.view(np.uint64), points)]


@kernel
def _scan(levels: np.ndarray, ring: np.ndarray, flags: np.ndarray, words: np.ndarray, out: np.ndarray) -> int:
    """Find extrema row by row. `ring` holds the last three rows of differences, so they stay in cache."""
    _, height, width = levels.shape
    count = 0
    for y in range(_BORDER - 1, height - _BORDER + 1):
        above, here, below = ring[(y + 1) % 3], ring[(y + 2) % 3], ring[y % 3]
        for level in range(_LEVELS - 1):
            for x in range(width):
                below[level, x] = levels[level + 1, y, x] - levels[level, y, x]
        if y <= _BORDER:
            continue
        for level in range(1, _SCALES + 1):
            # A branch-free test against ten neighbours rules out nearly every pixel.
            for i in range(width - 2 * _BORDER):
                x = i + _BORDER
                value = here[level, x]
                sign = f32(1) if value > 0 else f32(-1)
                value *= sign
                flags[x] = (
                    (value > f32(_MIN_CONTRAST))
                    & (value > sign * here[level, x - 1])
                    & (value >= sign * here[level, x + 1])
                    & (value > sign * above[level, x - 1])
                    & (value > sign * above[level, x])
                    & (value > sign * above[level, x + 1])
                    & (value >= sign * below[level, x - 1])
                    & (value >= sign * below[level, x])
                    & (value >= sign * below[level, x + 1])
                    & (value > sign * here[level - 1, x])
                    & (value >= sign * here[level + 1, x])
                )
            for word in range(len(words)):
                if words[word]:
                    for x in range(8 * word, 8 * word + 8):
                        if flags[x] and count < len(out):
                            count += _refine(above, here, below, level, y - 1, x, out[count])
    return count


@helper
def _refine(above: np.ndarray, here: np.ndarray, below: np.ndarray, s: int, y: int, x: int, out: np.ndarray) -> int:
    """Fit a quadratic around an extremum and write its peak. Returns 0 for one that lies on an edge."""
    value = here[s, x]
    dxx = here[s, x + 1] + here[s, x - 1] - 2 * value
    dyy = below[s, x] + above[s, x] - 2 * value
    dxy = (below[s, x + 1] - below[s, x - 1] - above[s, x + 1] + above[s, x - 1]) / 4
    determinant = dxx * dyy - dxy * dxy
    if (dxx + dyy) ** 2 * _MAX_EDGE_RATIO >= (_MAX_EDGE_RATIO + 1) ** 2 * determinant:
        return 0
    for level in range(s - 1, s + 2, 2):
        for column in range(x - 1, x + 2):
            if (
                value * (value - above[level, column]) < 0
                or value * (value - here[level, column]) < 0
                or value * (value - below[level, column]) < 0
            ):
                return 0
    dx, dy = (here[s, x + 1] - here[s, x - 1]) / 2, (below[s, x] - above[s, x]) / 2
    shift_x, shift_y = (dxy * dy - dyy * dx) / determinant, (dxy * dx - dxx * dy) / determinant
    if shift_x * shift_x + shift_y * shift_y > 2:
        return 0
    out[0] = x + shift_x
    out[1] = y + shift_y
    out[2] = s - (here[s + 1, x] - here[s - 1, x]) / (2 * (here[s + 1, x] + here[s - 1, x] - 2 * value))
    out[3] = abs(value)
    return 1


def _describe(
    octaves: list[np.ndarray], octave: np.ndarray, points: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    descriptors, angles = np.empty((len(rows), 128), f32), np.empty(len(rows), f32)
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
    histogram = np.empty(768, f32)
    for row in rows:
        x, y, level = points[row, 0], points[row, 1], points[row, 2]
        image, sigma = levels[int(level + 0.5)], _BASE_SIGMA * 2.0 ** (level / _SCALES)
        _sample(image, x, y, f32(sigma * _ANGLE_STEP), f32(0), _ANGLE_GRID, patch)
        _gradients(patch, _ANGLE_GRID, _ANGLE_WINDOW, magnitude, turn)
        angle = _dominant_angle(magnitude, turn, histogram)
        step = sigma * _STEP
        _sample(image, x, y, f32(step * math.cos(angle)), f32(step * math.sin(angle)), _GRID, patch)
        _gradients(patch, _GRID, _WINDOW, magnitude, turn)
        _pool(magnitude, turn, histogram, descriptors[row])
        angles[row] = angle


@helper
def _sample(image: np.ndarray, x: f32, y: f32, step_x: f32, step_y: f32, side: int, patch: np.ndarray) -> None:
    """Read a square grid around x, y whose rows advance by the step. Outside the image the edge repeats."""
    last_x, last_y = f32(image.shape[1] - 1.001), f32(image.shape[0] - 1.001)
    half, one = f32((side - 1) / 2), np.uint32(1)
    for i in range(side):
        start_x = x - half * step_x - (f32(i) - half) * step_y
        start_y = y - half * step_y + (f32(i) - half) * step_x
        for j in range(side):
            u, v = start_x + f32(j) * step_x, start_y + f32(j) * step_y
            u = f32(0) if u < 0 else last_x if u > last_x else u
            v = f32(0) if v < 0 else last_y if v > last_y else v
            column, row = np.uint32(u), np.uint32(v)  # unsigned indices skip Numba's wraparound check
            u, v = u - f32(column), v - f32(row)
            top = image[row, column] + u * (image[row, column + one] - image[row, column])
            bottom = image[row + one, column] + u * (image[row + one, column + one] - image[row + one, column])
            patch[np.uint32(i * side + j)] = top + v * (bottom - top)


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
    smooth, best = histogram[48:], 1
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
def _pool(magnitude: np.ndarray, turn: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    """Pool 16 × 16 gradients into 4 × 4 cells of 8 directions: along each row first, then down."""
    for i in range(768):
        rows[i] = 0
    for x in range(16):
        cell = (x + 2) // 4  # counting an empty cell at each side
        right = f32(((x + 2) % 4 + 0.5) / 4)
        for y in range(16):
            i = (y + 1) * _GRID + x + 1
            position = turn[i] * f32(8)
            low = np.int32(position)
            upper = magnitude[i] * (position - f32(low))
            lower = magnitude[i] - upper
            first, second = y * 48 + cell * 8 + (low & 7), y * 48 + cell * 8 + ((low + 1) & 7)
            rows[first] += lower - lower * right
            rows[second] += upper - upper * right
            rows[first + 8] += lower * right
            rows[second + 8] += upper * right
    for i in range(128):
        out[i] = 0
    for cell in range(4):
        for y in range(16):
            weight = f32(1 - abs(y - 1.5 - 4 * cell) / 4)
            if weight > 0:
                for i in range(32):
                    out[cell * 32 + i] += weight * rows[y * 48 + 8 + i]
    energy, total = f32(0), f32(1e-12)
    for i in range(128):
        energy += out[i] * out[i]
    limit = f32(_CLIP) * math.sqrt(energy)
    for i in range(128):
        out[i] = limit if out[i] > limit else abs(out[i])
        total += out[i]
    for i in range(128):
        out[i] = math.sqrt(out[i] / total)


EXTRACTOR = Extractor(version=1, dimensions=128, detect=detect, mirror=mirror)
