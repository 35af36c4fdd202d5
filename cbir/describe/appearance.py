"""A picture as a whole, in 512 bytes: its colours, and its texture.

Colour is a saliency-weighted HSV histogram. Texture is a VLAD (Jégou et al., CVPR 2010) of small gradient and
colour patches on a thumbnail, reduced by PCA. They rank the pictures that local features say little about.
"""

import functools
import hashlib
import math
from dataclasses import dataclass
from importlib import resources

import cv2
import numpy as np

from cbir.core.arrays import unpack_arrays
from cbir.core.records import APPEARANCE_BYTES
from cbir.describe.kernels import kernel
from cbir.describe.vocabulary import kmeans, principal_axes
from cbir.media.images import halved

_THUMBNAIL_AREA = 160 * 120
_HALF = APPEARANCE_BYTES // 2
_COLOUR_BINS, _FINE_BINS = (16, 4, 4), (64, 16, 16)
_CELL = 4  # pixels a side; a patch is 2 × 2 cells
_PATCH_VALUES = 37  # 32 gradient sums, 3 colours, height in the picture, contrast
_WORDS = 64
_COLOUR_POWER, _TEXTURE_GAIN = 4.0, 4.0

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


def appearance_version() -> str:
    """Names the shipped model: stored appearances mean nothing under another one."""
    return hashlib.sha256(_shipped_model().offset.tobytes()).hexdigest()[:16]


def describe_appearance(pixels: np.ndarray, attention: np.ndarray) -> np.ndarray:
    """RGB pixels and their saliency map → two vectors as signed bytes: colour, then texture."""
    small, model = _thumbnail(pixels), _shipped_model()
    texture = np.zeros(_HALF, f32)
    _project(_vlad(_texture_patches(small), model.words), model.projection, texture)
    halves = np.stack([_colours(small[::2, ::2], attention), (texture - model.offset) * model.scale])
    return np.rint(halves * 127 / np.abs(halves).max(axis=1, keepdims=True).clip(1e-12)).astype(np.int8).ravel()


def likeness(query: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """A factor for each row of `stored`, which ends with an appearance: 1 for the same, falling steeply to 0."""
    cosines = np.empty((2, len(stored)), f32)
    stored = stored.view()
    stored.flags.writeable = False  # as when it is mapped, so that one compiled kernel serves both
    _cosines(query.copy(), stored, cosines)
    return ((cosines[0] + f32(0.02)) / f32(1.02)) ** f32(_COLOUR_POWER) * np.exp(f32(_TEXTURE_GAIN) * (cosines[1] - 1))


def train_texture_model(pictures: list[np.ndarray]) -> TextureModel:
    """From the RGB pixels of a few thousand photos. It uses no labels."""
    thumbnails = [_thumbnail(pixels) for pixels in pictures]
    sample = np.concatenate([_texture_patches(small)[::97] for small in thumbnails])
    words = np.ascontiguousarray(kmeans(sample, _WORDS).T)
    vectors = np.array([_vlad(_texture_patches(small), words) for small in thumbnails])
    variances, axes = principal_axes(vectors - vectors.mean(axis=0), _HALF)
    step = np.abs(axes).max(axis=0) / 127
    projection = np.ascontiguousarray(np.rint(axes / step), np.int8)
    # Half-way whitening: the leading axes tell the kind of scene, and the later ones the very scene.
    return TextureModel(words, projection, vectors.mean(axis=0) @ projection, (step * variances**-0.25).astype(f32))


def _thumbnail(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    zoom = math.sqrt(_THUMBNAIL_AREA / (width * height))
    size = tuple(int(np.clip(round(side * zoom / 8), 2, 150)) * 8 for side in (width, height))
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = halved(pixels)
    return cv2.resize(pixels, size)


@functools.cache
def _soft_bins() -> list[np.ndarray]:
    """For hue, saturation and value: how each fine bin is shared between its two nearest coarse ones."""
    shares = []
    for axis, (coarse, fine) in enumerate(zip(_COLOUR_BINS, _FINE_BINS, strict=True)):
        is_circle = axis == 0
        gap = np.abs((np.arange(fine) + 0.5) / fine * (coarse - 1 + is_circle) - np.arange(coarse)[:, None])
        shares.append((1 - (np.minimum(gap, coarse - gap) if is_circle else gap)).clip(0).astype(f32))
    return shares


def _colours(small: np.ndarray, attention: np.ndarray) -> np.ndarray:
    # Partly undo the white balance and the exposure, which differ between shots of one thing.
    means = np.array(cv2.mean(small)[:3]) + 5
    gains = (means.mean() / means) ** 0.25 * (110 / means.mean()) ** 0.5
    hsv = cv2.cvtColor(cv2.transform(small, np.diag(gains)), cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3).astype(np.int32)
    weights = cv2.resize(attention, small.shape[1::-1]).ravel() ** f32(1.5) + f32(0.005)
    fine = np.bincount(hsv[:, 0] >> 2 << 8 | hsv[:, 1] >> 4 << 4 | hsv[:, 2] >> 4, weights, math.prod(_FINE_BINS))
    hue, saturation, value = _soft_bins()
    by_hue = (hue @ fine.astype(f32).reshape(_FINE_BINS[0], -1)).reshape(-1, *_FINE_BINS[1:])
    return (saturation @ by_hue @ value.T).ravel() ** f32(0.4)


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
            for i in range(32):  # the constant keeps the noise of flat patches small
                out[row, i] = math.sqrt(abs(out[row, i]) / (energy + f32(320)))
            for i in range(3):
                total = f32(colour[y, x, i]) + colour[y, x + 1, i] + colour[y + 1, x, i] + colour[y + 1, x + 1, i]
                centred = total / f32(4) - f32(128)
                out[row, 32 + i] = centred / f32(1280) if i == 0 else centred / math.sqrt(abs(centred) + f32(1)) / 28
            out[row, 35] = f32(0.4) * (y + 1) / down
            out[row, 36] = f32(0.1) * math.log(energy / f32(64) + f32(1))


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


@kernel
def _cosines(query: np.ndarray, stored: np.ndarray, out: np.ndarray) -> None:
    for half in range(2):
        start, query_length = stored.shape[1] - (2 - half) * _HALF, 0
        ours = query[half * _HALF :]
        for i in range(_HALF):
            query_length += ours[i] * ours[i]
        for row in range(len(stored)):
            theirs = stored[row, start:]
            product = length = np.int32(0)
            for i in range(_HALF):
                product = np.int32(product + ours[i] * theirs[i])
                length = np.int32(length + theirs[i] * theirs[i])
            out[half, row] = product / math.sqrt(length * query_length + 1)
