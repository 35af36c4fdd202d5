"""Graph-based visual saliency: Harel, Koch and Perona, NIPS 2006, with the authors' default parameters.

The random walk's edge weights are symmetric, so its equilibrium is each node's weight sum, normalised.
No eigenvector has to be found.
"""

import functools
import math

import cv2
import numpy as np

from cbir.describe.kernels import kernel
from cbir.media.pixels import halved

_NODES = 32  # along the longer side
_WALK_SIGMA = 0.15  # of the mean side
_GABOR_BORDER, _NODE_BORDER = 13, 4
_DKL_FROM_LINEAR_RGB = np.array([[0.413, 1.343, 0.260], [0.633, -0.370, -0.266], [-0.171, -0.528, 0.696]], np.float32)

f32 = np.float32


def _bell(sigma: float, radius: int) -> np.ndarray:
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(f32)


def _wave(frequency: float) -> tuple[np.ndarray, np.ndarray]:
    """The even and odd halves of a Gabor filter of σ 2 in one dimension."""
    bell, phase = _bell(2, 6), frequency * np.arange(-6, 7)
    even = bell * np.cos(phase)
    return even.astype(f32), (bell * np.sin(phase)).astype(f32)


_ACROSS_WAVE = _bell(4, 11)
_AXIAL_WAVE, _DIAGONAL_WAVE = _wave(2), _wave(math.sqrt(2))
_AXIAL_WAVE[0][:] -= _AXIAL_WAVE[0].mean()
_ALONG_DIAGONAL = np.diag(_bell(math.sqrt(6), 6)[1:-1])  # widens σ 2 to 4, in steps of √2 pixels


def gbvs_map(pixels: np.ndarray) -> np.ndarray:
    """RGB pixels → a float32 map from 0 to 1, 32 nodes on its longer side. A flat picture gives all ones."""
    height, width = pixels.shape[:2]
    grid = tuple(max(1, round(side * _NODES / max(width, height))) for side in (width, height))
    # The authors' scales are for photos of the usual size; a tiny picture would have nothing left at 1/16.
    zoom = max(1.0, 8 * _NODES / max(width, height))
    level = cv2.resize(pixels, None, fx=zoom, fy=zoom) if zoom > 1 else pixels
    levels = [halved(halved(level))]
    for _ in range(2):
        levels.append(halved(levels[-1]))
    intensities = list(map(_intensity, levels))
    orientation = [each for intensity in intensities for each in _orientation_maps(intensity, grid)]
    # Reduced to the grid, intensity and colour hardly differ between the scales, so the middle one stands for all.
    plain = [_on_grid(intensities[1], grid), *_colour_maps(levels[1], grid)]
    activation = equilibrium(np.array(orientation + plain))
    activation *= np.sqrt(activation)  # the power 1.5 sharpens each map
    activation[len(orientation) :] *= len(levels)
    master = cv2.GaussianBlur(activation.sum(axis=0) * _fade(grid[1], grid[0], _NODE_BORDER), (5, 5), 0.64)
    low, high = master.min(), master.max()
    return (master - low) / (high - low) if high > low else np.ones_like(master)


def equilibrium(maps: np.ndarray) -> np.ndarray:
    """For maps × rows × columns, where a walk that prefers near and dissimilar nodes spends its time."""
    count, rows, columns = maps.shape
    padded = np.zeros((count + -count % 4, rows * columns), f32)
    padded[:count], sums = maps.reshape(count, -1), np.empty_like(padded)
    _weight_sums(padded, _nearness(rows, columns), sums)
    sums = sums[:count]
    totals = sums.sum(axis=1, keepdims=True)
    flat = totals < 1e-5 * (rows * columns) ** 2 / 100  # only rounding noise differs, and 0/0 has no answer
    return (sums / np.where(flat, np.inf, totals)).astype(f32).reshape(maps.shape)


@functools.lru_cache(maxsize=16)
def _nearness(rows: int, columns: int) -> np.ndarray:
    """For a node in each column: the weights to the nodes from `rows - 1` rows above it to as many below."""
    sigma = _WALK_SIGMA * (rows + columns) / 2
    down, across = np.arange(1 - rows, rows), np.arange(columns)
    squared = down[None, :, None] ** 2 + (across[:, None, None] - across[None, None, :]) ** 2
    return np.exp(-squared / (2 * sigma**2)).astype(f32).reshape(columns, -1)


@kernel
def _weight_sums(maps: np.ndarray, nearness: np.ndarray, sums: np.ndarray) -> None:
    """Four maps at a time, which share each weight that is loaded."""
    columns, nodes = len(nearness), maps.shape[1]
    for m in range(0, len(maps), 4):
        a, b, c, d = maps[m], maps[m + 1], maps[m + 2], maps[m + 3]
        for node in range(nodes):
            weights = nearness[node % columns, nodes - columns * (1 + node // columns) :]
            sum_a = sum_b = sum_c = sum_d = f32(0)
            for other in range(nodes):
                sum_a += abs(a[node] - a[other]) * weights[other]
                sum_b += abs(b[node] - b[other]) * weights[other]
                sum_c += abs(c[node] - c[other]) * weights[other]
                sum_d += abs(d[node] - d[other]) * weights[other]
            sums[m, node], sums[m + 1, node], sums[m + 2, node], sums[m + 3, node] = sum_a, sum_b, sum_c, sum_d


def _on_grid(plane: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    return cv2.resize(plane, grid, interpolation=cv2.INTER_AREA)


def _intensity(level: np.ndarray) -> np.ndarray:
    return functools.reduce(cv2.max, cv2.split(level)) * f32(1 / 255)


def _colour_maps(level: np.ndarray, grid: tuple[int, ...]) -> list[np.ndarray]:
    """A grey picture has none."""
    red, green, blue = cv2.split(level)
    if np.array_equal(red, green) and np.array_equal(red, blue):
        return []
    return list(cv2.split(cv2.transform(_on_grid(np.square(level * f32(1 / 255)), grid), _DKL_FROM_LINEAR_RGB)))


def _orientation_maps(intensity: np.ndarray, grid: tuple[int, ...]) -> list[np.ndarray]:
    fade = _fade(*intensity.shape, _GABOR_BORDER)
    return [_on_grid(energy * fade, grid) for energy in _gabor_energies(intensity - intensity.mean())]


def _gabor_energies(image: np.ndarray) -> list[np.ndarray]:
    """|even| + |odd| at four orientations, from one-dimensional passes instead of 27 × 27 filters."""
    down, across = _filtered(image, _ACROSS_WAVE[:, None]), _filtered(image, _ACROSS_WAVE[None])
    energies = [
        _energy(*(_filtered(down, wave[None]) for wave in _AXIAL_WAVE)),
        _energy(*(_filtered(across, wave[:, None]) for wave in _AXIAL_WAVE)),
    ]
    # The angle-sum identities give both diagonal waves from the same four separable products.
    cos, sin = (_filtered(image, wave[None]) for wave in _DIAGONAL_WAVE)
    cos_cos, cos_sin, sin_cos, sin_sin = (
        _filtered(half, wave[:, None]) for half in (cos, sin) for wave in _DIAGONAL_WAVE
    )
    for along, halves in (
        (_ALONG_DIAGONAL, (cos_cos + sin_sin, sin_cos - cos_sin)),
        (_ALONG_DIAGONAL[::-1].copy(), (cos_cos - sin_sin, sin_cos + cos_sin)),
    ):
        energies.append(_energy(*(_filtered(half, along) for half in halves)))
    return energies


def _filtered(image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    return cv2.filter2D(image, -1, taps)


def _energy(even: np.ndarray, odd: np.ndarray) -> np.ndarray:
    return np.add(np.abs(even, out=even), np.abs(odd, out=odd), out=even)


@functools.lru_cache(maxsize=64)
def _fade(height: int, width: int, border: int) -> np.ndarray:
    def ramp(length: int) -> np.ndarray:
        reach = max(1, min(border, length // 2))
        steps = np.arange(1, length + 1)
        return np.minimum(1, steps / reach) * np.minimum(1, steps[::-1] / reach)

    return np.outer(ramp(height), ramp(width)).astype(f32)
