"""SURF: Bay, Ess, Tuytelaars and Van Gool, CVIU 2008. It is patented; see docs/features.md.

Keypoints are peaks of the Hessian's determinant, from box filters on an integral image. Haar wavelets on the same
image give each an angle, and 64 values: the sums of dx, dy, |dx| and |dy| in 4 × 4 cells.
"""

import math
from functools import partial

import cv2
import numpy as np

from cbir.describe.features.base import Detection, Extractor, enlarged_grey
from cbir.describe.kernels import helper, kernel

_OCTAVES = 4
_FIRST_STEP = 2  # pixels between samples; it doubles with each octave
_SIGMA_A_LOBE = 0.4  # the 9 × 9 filter has lobes of 3, and stands for σ 1.2
_DXY_WEIGHT = 0.9
_MIN_RESPONSE = 4.0  # squared grey levels
_COLUMNS = 7  # of a peak

_ANGLE_RADIUS = 6  # σ
_ANGLE_BINS, _WINDOW_BINS = 48, 8  # a window of π/3
_GRID = 20  # samples a side, σ apart
_WINDOW_SIGMA = 10.0  # the authors' 3.3 leaves the outer cells nearly empty, and finds a tenth fewer matches

f32 = np.float32


def _disc() -> np.ndarray:
    """Rows of x, y and weight, for the samples that decide the angle."""
    x, y = np.mgrid[-_ANGLE_RADIUS : _ANGLE_RADIUS + 1, -_ANGLE_RADIUS : _ANGLE_RADIUS + 1].reshape(2, -1)
    return np.array([x, y, np.exp(-(x**2 + y**2) / (2 * 2.5**2))], f32)[:, x**2 + y**2 < _ANGLE_RADIUS**2].copy()


def _cell_weights() -> np.ndarray:
    """4 × 20: what each row or column of samples gives to each cell. A sample is shared by its nearest cells."""
    along = np.arange(_GRID) - (_GRID - 1) / 2
    tent = (1 - np.abs(along - (np.arange(4)[:, None] - 1.5) * _GRID / 4) / (_GRID / 4)).clip(0)
    return (tent * np.exp(-0.5 * (along / _WINDOW_SIGMA) ** 2)).astype(f32)


_DISC = _disc()
_SQUARE = (np.mgrid[:_GRID, :_GRID][::-1].reshape(2, -1) - (_GRID - 1) / 2).astype(f32)
_CELL_WEIGHTS = _cell_weights()
_MIRRORED = np.arange(64).reshape(4, 4, 4)[::-1].ravel()
_MIRROR_SIGNS = np.tile(np.array([1, -1, 1, 1], f32), 16)


def detect(pixels: np.ndarray, size: int) -> Detection:
    grey, zoom = enlarged_grey(pixels, size)
    integral = cv2.integral(grey)  # sums may wrap around; their differences are still right
    points = np.concatenate([np.empty((0, _COLUMNS), f32), *_peaks_by_octave(integral)])
    return Detection(
        xy=points[:, :2] / zoom,
        scale=points[:, 2] / zoom[0],
        strength=points[:, 3],
        describe=partial(_describe, integral, points),
        shape=points[:, 4:],
    )


def mirror(descriptors: np.ndarray) -> np.ndarray:
    return descriptors.take(_MIRRORED, axis=1) * _MIRROR_SIGNS


def _peaks_by_octave(integral: np.ndarray) -> list[np.ndarray]:
    """Rows of x, y, σ, response and `Detection.shape`."""
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    found, bands, previous = [], np.empty((3, width + 1), np.int32), None
    for octave in range(_OCTAVES):
        step, lobes = _FIRST_STEP << octave, 1 + (2 << octave) * np.arange(1, 5)
        layers = np.zeros((4, -(-height // step), -(-width // step)), f32)
        if previous is not None:  # its second and fourth filters are this octave's first two
            layers[:2] = previous[1::2, ::2, ::2]
        for layer in range(0 if previous is None else 2, 4):
            _determinants(integral, lobes[layer], step, bands, layers[layer])
        points = np.empty((layers[0].size // 4 + 1, _COLUMNS), f32)
        found.append(points[: _peaks(layers, lobes, step, height, width, points)])
        previous = layers
    return found


@kernel
def _determinants(integral: np.ndarray, lobe: int, step: int, bands: np.ndarray, out: np.ndarray) -> None:
    """The response of one filter size, wherever it fits. A box filter is separable: rows first, then columns."""
    height, width = integral.shape[0] - 1, integral.shape[1] - 1
    half, reach = lobe // 2, lobe + lobe // 2
    first, scaling = (reach + step - 1) // step, f32(1 / (3 * lobe) ** 4)
    xx, yy, xy = bands[0], bands[1], bands[2]
    for row in range(first, (height - 1 - reach) // step + 1):
        _bands(integral, row * step, lobe, xx, yy, xy)
        for column in range(first, (width - 1 - reach) // step + 1):
            x = column * step
            dxx = _at(xx, x + reach + 1) - _at(xx, x - reach) - 3 * (_at(xx, x + half + 1) - _at(xx, x - half))
            dyy = _at(yy, x + lobe) - _at(yy, x - lobe + 1)
            dxy = _at(xy, x + lobe + 1) - _at(xy, x + 1) - _at(xy, x) + _at(xy, x - lobe)
            cross = f32(_DXY_WEIGHT) * f32(np.int32(dxy))
            out[row, np.uint32(column)] = (f32(np.int32(dxx)) * f32(np.int32(dyy)) - cross * cross) * scaling


@helper
def _at(values: np.ndarray, index: int) -> int:
    return values[np.uint64(index)]  # an unsigned index skips Numba's wraparound check


@helper
def _bands(integral: np.ndarray, y: int, lobe: int, xx: np.ndarray, yy: np.ndarray, xy: np.ndarray) -> None:
    """Apply the vertical part of each filter at this row. What comes out is still summed from the left."""
    half, reach = lobe // 2, lobe + lobe // 2
    top, bottom = integral[y - lobe + 1], integral[y + lobe]
    for x in range(len(xx)):
        xx[x] = bottom[x] - top[x]
    top, upper, lower, bottom = integral[y - reach], integral[y - half], integral[y + half + 1], integral[y + reach + 1]
    for x in range(len(yy)):
        yy[x] = bottom[x] - top[x] - 3 * (lower[x] - upper[x])
    top, upper, lower, bottom = integral[y - lobe], integral[y], integral[y + 1], integral[y + lobe + 1]
    for x in range(len(xy)):
        xy[x] = bottom[x] - lower[x] - upper[x] + top[x]


@kernel
def _peaks(layers: np.ndarray, lobes: np.ndarray, step: int, height: int, width: int, out: np.ndarray) -> int:
    count = 0
    for layer in range(1, 3):
        reach = lobes[layer + 1] + lobes[layer + 1] // 2
        first, here = (reach + step - 1) // step + 1, layers[layer]
        for row in range(first, (height - 1 - reach) // step):
            above, line, below = here[row - 1], here[row], here[row + 1]
            for x in range(first, (width - 1 - reach) // step):
                value = _at(line, x)
                if (
                    (value > f32(_MIN_RESPONSE))
                    & (value > _at(line, x - 1))
                    & (value >= _at(line, x + 1))
                    & (value > _at(above, x))
                    & (value >= _at(below, x))
                ) and count < len(out):
                    count += _refine(layers, layer, row, x, lobes, step, out[count])
    return count


@helper
def _refine(layers: np.ndarray, s: int, y: int, x: int, lobes: np.ndarray, step: int, out: np.ndarray) -> int:
    """Fit a quadratic around a sample and write its peak. Returns 0 unless it tops its 26 neighbours."""
    value, rivals = layers[s, y, x], 0
    for layer in range(s - 1, s + 2):
        for row in range(y - 1, y + 2):
            for column in range(x - 1, x + 2):
                rivals += layers[layer, row, column] > value
    if rivals:
        return 0
    here = layers[s]
    dx, dy = (here[y, x + 1] - here[y, x - 1]) / 2, (here[y + 1, x] - here[y - 1, x]) / 2
    dxx, dyy = here[y, x + 1] + here[y, x - 1] - 2 * value, here[y + 1, x] + here[y - 1, x] - 2 * value
    dxy = (here[y + 1, x + 1] - here[y + 1, x - 1] - here[y - 1, x + 1] + here[y - 1, x - 1]) / 4
    determinant = dxx * dyy - dxy * dxy
    if determinant <= 0:
        return 0
    shift_x, shift_y = (dxy * dy - dyy * dx) / determinant, (dxy * dx - dxx * dy) / determinant
    if shift_x * shift_x + shift_y * shift_y > 2:
        return 0
    finer, coarser = layers[s - 1, y, x], layers[s + 1, y, x]
    shift = (coarser - finer) / (2 * (2 * value - finer - coarser) + 1e-9)
    out[0] = (x + shift_x) * step + 0.5
    out[1] = (y + shift_y) * step + 0.5
    out[2] = _SIGMA_A_LOBE * (lobes[s] + shift * (lobes[1] - lobes[0]))
    out[3] = value
    out[4], out[5], out[6] = 4 * determinant / (dxx + dyy) ** 2, -(dxx + dyy) / value, 2 - (finer + coarser) / value
    return 1


def _describe(integral: np.ndarray, points: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    descriptors, angles = np.empty((len(rows), 64), f32), np.empty(len(rows), f32)
    # Keypoints were found in reading order, so describing them in that order keeps the image in cache.
    _describe_points(integral, points[rows], np.argsort(rows), _DISC, _SQUARE, _CELL_WEIGHTS, descriptors, angles)
    descriptors /= np.sqrt(np.einsum("ij,ij->i", descriptors, descriptors))[:, None] + f32(1e-6)
    return descriptors, angles


@kernel
def _describe_points(
    integral: np.ndarray,
    points: np.ndarray,
    order: np.ndarray,
    disc: np.ndarray,
    square: np.ndarray,
    cell_weights: np.ndarray,
    descriptors: np.ndarray,
    angles: np.ndarray,
) -> None:
    dx, dy, work = np.empty(_GRID**2, f32), np.empty(_GRID**2, f32), np.empty(16 * _GRID, f32)
    for row in order:
        x, y, sigma = points[row, 0], points[row, 1], points[row, 2]
        _haar(integral, x, y, sigma, f32(0), disc, int(2 * sigma + 0.5), dx, dy)
        angle = _dominant_angle(dx, dy, disc[2], work)
        cos, sin = f32(math.cos(angle)), f32(math.sin(angle))
        _haar(integral, x, y, sigma * cos, sigma * sin, square, int(sigma + 0.5), dx, dy)
        _pool(dx, dy, cos, sin, cell_weights, work, descriptors[row])
        angles[row] = angle


@helper
def _haar(
    integral: np.ndarray,
    x: f32,
    y: f32,
    along: f32,
    down: f32,
    at: np.ndarray,
    half: int,
    dx: np.ndarray,
    dy: np.ndarray,
) -> None:
    """Upright wavelets of side 2 × half, at offsets whose x axis is `along`, `down`. They stop at the edge."""
    low, last_x, last_y = f32(half), f32(integral.shape[1] - 1 - half), f32(integral.shape[0] - 1 - half)
    flat, stride = integral.reshape(integral.size), integral.shape[1]
    rise = half * stride
    for i in range(at.shape[1]):
        u = x + f32(0.5) + at[0, i] * along - at[1, i] * down
        v = y + f32(0.5) + at[0, i] * down + at[1, i] * along
        u = low if u < low else last_x if u > last_x else u
        v = low if v < low else last_y if v > last_y else v
        centre = np.int32(v) * stride + np.int32(u)
        falling = _at(flat, centre + rise + half) - _at(flat, centre - rise - half)
        rising = _at(flat, centre - rise + half) - _at(flat, centre + rise - half)
        dx[i] = np.int32(falling - rising - 2 * (_at(flat, centre + rise) - _at(flat, centre - rise)))
        dy[i] = np.int32(falling + rising - 2 * (_at(flat, centre + half) - _at(flat, centre - half)))


@helper
def _dominant_angle(dx: np.ndarray, dy: np.ndarray, weights: np.ndarray, sums: np.ndarray) -> float:
    """The direction of the longest sum of responses that a sliding window of π/3 holds."""
    for i in range(2 * _ANGLE_BINS):
        sums[i] = 0
    for i in range(len(weights)):
        across, down = abs(dx[i]), abs(dy[i])
        ratio = (down - across) / (down + across + f32(1e-9))
        turn = f32(0.125) + ratio * (f32(0.15476) - f32(0.03055) * ratio * ratio)  # an arctangent, good to 0.3°
        turn = f32(0.5) - turn if dx[i] < 0 else turn
        turn = f32(1) - turn if dy[i] < 0 else turn
        slot = 2 * (np.uint32(turn * f32(_ANGLE_BINS) + f32(0.5)) % _ANGLE_BINS)
        sums[slot] += dx[i] * weights[i]
        sums[slot + 1] += dy[i] * weights[i]
    x = y = best_x = best_y = f32(0)
    for i in range(_ANGLE_BINS + _WINDOW_BINS - 1):
        x, y = x + sums[2 * (i % _ANGLE_BINS)], y + sums[2 * (i % _ANGLE_BINS) + 1]
        if i >= _WINDOW_BINS:
            x, y = x - sums[2 * (i - _WINDOW_BINS)], y - sums[2 * (i - _WINDOW_BINS) + 1]
        if i >= _WINDOW_BINS - 1 and x * x + y * y > best_x * best_x + best_y * best_y:
            best_x, best_y = x, y
    return math.atan2(best_y, best_x)


@helper
def _pool(
    dx: np.ndarray, dy: np.ndarray, cos: f32, sin: f32, weights: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Turn the responses to the keypoint's axes, and sum them into cells: down each column first, then along."""
    for i in range(16 * _GRID):
        columns[i] = 0
    for cell in range(4):
        sums = columns[4 * _GRID * cell :]
        for row in range(_GRID):
            weight = weights[cell, row]
            if weight > 0:
                for i in range(_GRID):
                    a, b = _at(dx, row * _GRID + i) * weight, _at(dy, row * _GRID + i) * weight
                    along, across = a * cos + b * sin, b * cos - a * sin
                    sums[i] += along
                    sums[_GRID + i] += across
                    sums[2 * _GRID + i] += abs(along)
                    sums[3 * _GRID + i] += abs(across)
    for k in range(64):
        total = f32(0)
        for i in range(_GRID):
            total += weights[k // 4 % 4, i] * _at(columns, (k // 16 * 4 + k % 4) * _GRID + i)
        out[k] = total


EXTRACTOR = Extractor(version=1, dimensions=64, detect=detect, mirror=mirror)
