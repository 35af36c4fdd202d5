"""Texture: a VLAD (Jégou et al., CVPR 2010) of small gradient and colour patches on a thumbnail, reduced by PCA."""

import functools
import hashlib
import math
from dataclasses import dataclass
from importlib import resources

import cv2
import numpy as np

from cbir.core.arrays import unpack_arrays
from cbir.describe.clustering import kmeans, principal_axes
from cbir.describe.descriptors.base import GlobalDescriptor, Scene, thumbnail_of
from cbir.describe.kernels import kernel
from cbir.media.pixels import halved

_DIMENSIONS = 256
_CELL = 4  # pixels a side; a patch is 2 × 2 cells
_PATCH_VALUES = 37  # 32 gradient sums, 3 colours, height in the picture, contrast
_WORDS = 64
_GAIN = 5.0  # how steeply similarity falls with the cosine
_TRAINING_STRIDE = 97  # one patch in so many trains the words; a prime, so that it favours no column
_NOISE_ENERGY = 320  # added to a patch's gradient energy, which keeps the noise of flat patches small

# These bring a patch's other values to the size of its gradient sums. The shipped model is trained with them.
_BRIGHTNESS_UNIT, _ROOT_CHROMA_UNIT = 1280, 28
_HEIGHT_WEIGHT, _CONTRAST_WEIGHT = 0.4, 0.1
_PATCH_PIXELS = (2 * _CELL) ** 2

f32 = np.float32


@dataclass(frozen=True, eq=False)
class TextureModel:
    words: np.ndarray
    """Patch values × words."""
    projection: np.ndarray
    """VLAD values × 256, int8."""
    offset: np.ndarray
    scale: np.ndarray


@functools.cache
def _shipped_model() -> TextureModel:
    return TextureModel(**unpack_arrays((resources.files("cbir") / "data" / "texture.npz").read_bytes()))


def _version() -> str:
    return hashlib.sha256(_shipped_model().offset.tobytes()).hexdigest()[:16]


def _describe(scene: Scene) -> np.ndarray:
    model, projected = _shipped_model(), np.zeros(_DIMENSIONS, f32)
    _project(_vlad(_texture_patches(scene.thumbnail), model.words), model.projection, projected)
    return (projected - model.offset) * model.scale


def train_texture_model(pictures: list[np.ndarray]) -> TextureModel:
    """From the RGB pixels of a few thousand photos. It uses no labels."""
    thumbnails = [thumbnail_of(pixels) for pixels in pictures]
    sample = np.concatenate([_texture_patches(small)[::_TRAINING_STRIDE] for small in thumbnails])
    words = np.ascontiguousarray(kmeans(sample, _WORDS).T)
    vectors = np.array([_vlad(_texture_patches(small), words) for small in thumbnails])
    variances, axes = principal_axes(vectors - vectors.mean(axis=0), _DIMENSIONS)
    step = np.abs(axes).max(axis=0) / 127
    projection = np.ascontiguousarray(np.rint(axes / step), np.int8)
    # Half-way whitening: the leading axes tell the kind of scene, and the later ones the very scene.
    return TextureModel(words, projection, vectors.mean(axis=0) @ projection, (step * variances**-0.25).astype(f32))


def _texture_patches(small: np.ndarray) -> np.ndarray:
    """A row for each patch of the thumbnail, and of its half."""
    rows = []
    level = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
    for planes in (level, halved(level)):
        grey = planes[:, :, 0].astype(f32)
        magnitude, angle = cv2.cartToPolar(*(cv2.Sobel(grey, -1, *axis, ksize=1) for axis in ((1, 0), (0, 1))))
        colour = halved(halved(planes))
        down, across, _ = colour.shape
        rows.append(np.empty(((down - 1) * (across - 1), _PATCH_VALUES), f32))
        _patches(magnitude, angle, colour, np.zeros((down, across, 8), f32), rows[-1])
    return np.concatenate(rows)


def _vlad(patches: np.ndarray, words: np.ndarray) -> np.ndarray:
    sums = np.zeros((_WORDS, _PATCH_VALUES), f32)
    _sum_residuals(patches, words, np.square(words).sum(axis=0) / f32(2), np.ascontiguousarray(words.T), sums)
    sums /= np.sqrt(np.linalg.norm(sums, axis=1, keepdims=True) + f32(1e-6))
    return sums.ravel() / (np.linalg.norm(sums) + f32(1e-12))


@kernel
def _patches(magnitude: np.ndarray, angle: np.ndarray, colour: np.ndarray, cells: np.ndarray, out: np.ndarray) -> None:
    down, across, _ = cells.shape
    for y in range(down * _CELL):
        for x in range(across * _CELL):
            position = angle[y, x] * f32(4 / math.pi)
            low = np.int32(position)
            upper = magnitude[y, x] * (position - f32(low))
            cells[y // _CELL, x // _CELL, low & 7] += magnitude[y, x] - upper
            cells[y // _CELL, x // _CELL, (low + 1) & 7] += upper
    for y in range(down - 1):
        for x in range(across - 1):
            row, energy = y * (across - 1) + x, f32(0)
            for i in range(16):
                out[row, i], out[row, 16 + i] = cells[y, x + (i >> 3), i & 7], cells[y + 1, x + (i >> 3), i & 7]
            for i in range(32):
                energy += out[row, i]
            for i in range(32):
                out[row, i] = math.sqrt(abs(out[row, i]) / (energy + f32(_NOISE_ENERGY)))
            for i in range(3):
                total = f32(colour[y, x, i]) + colour[y, x + 1, i] + colour[y + 1, x, i] + colour[y + 1, x + 1, i]
                centred = total / f32(4) - f32(128)
                root = centred / math.sqrt(abs(centred) + f32(1))
                out[row, 32 + i] = centred / f32(_BRIGHTNESS_UNIT) if i == 0 else root / _ROOT_CHROMA_UNIT
            out[row, 35] = f32(_HEIGHT_WEIGHT) * (y + 1) / down
            out[row, 36] = f32(_CONTRAST_WEIGHT) * math.log(energy / f32(_PATCH_PIXELS) + f32(1))


@kernel
def _sum_residuals(
    patches: np.ndarray, words: np.ndarray, half_norms: np.ndarray, centres: np.ndarray, sums: np.ndarray
) -> None:
    closeness = np.empty(_WORDS, f32)
    for row in range(len(patches)):
        for w in range(_WORDS):
            total = -half_norms[w]
            for i in range(_PATCH_VALUES):
                total += patches[row, i] * words[i, w]
            closeness[w] = total
        nearest, best = 0, closeness[0]
        for w in range(_WORDS):
            if closeness[w] > best:
                nearest, best = w, closeness[w]
        length = f32(1e-9)
        for i in range(_PATCH_VALUES):
            length += (patches[row, i] - centres[nearest, i]) ** 2
        for i in range(_PATCH_VALUES):
            sums[nearest, i] += (patches[row, i] - centres[nearest, i]) / math.sqrt(length)


@kernel
def _project(vector: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(vector)):
        value = vector[i]
        for j in range(len(out)):
            out[j] += value * f32(matrix[i, j])


def _similarity(cosines: np.ndarray) -> np.ndarray:
    return np.exp(f32(_GAIN) * (cosines - 1))


DESCRIPTOR = GlobalDescriptor(_describe, _DIMENSIONS, _similarity, _version)
