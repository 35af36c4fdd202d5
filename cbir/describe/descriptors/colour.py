"""Colour: an HSV histogram with soft bins, weighted by saliency."""

import functools
import math

import cv2
import numpy as np

from cbir.describe.descriptors.base import GlobalDescriptor, Scene

_COLOUR_BINS, _FINE_BINS = (16, 4, 4), (64, 16, 16)
_MIDDLE_GREY = 110
_BLACK_LEVEL = 5  # added to each channel's mean, so that a black picture gets no infinite gain
_WHITE_BALANCE_POWER, _EXPOSURE_POWER = 0.25, 0.5  # how much of each is undone
_SALIENCY_POWER, _LEAST_WEIGHT = 1.5, 0.005
_COUNT_POWER = 0.4  # keeps one large area from ruling the histogram
_POWER = 5.0  # how steeply similarity falls with the cosine
_COSINE_FLOOR = 0.02  # a grey copy shares no colour, and must still be found by its features
_LEVELS = (3, 25, 55, 99)  # the four that lose the least of photos' bins, by k-means

f32 = np.float32


def _describe(scene: Scene) -> np.ndarray:
    # Every other pixel. A strided view would be copied by each of OpenCV's calls.
    pixels = _evenly_lit(cv2.resize(scene.thumbnail, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_NEAREST))
    hsv = cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL).reshape(-1, 3).astype(np.int32)
    hue_bin, saturation_bin, value_bin = (hsv[:, axis] * bins >> 8 for axis, bins in enumerate(_FINE_BINS))
    cells = (hue_bin * _FINE_BINS[1] + saturation_bin) * _FINE_BINS[2] + value_bin
    weights = cv2.resize(scene.saliency, pixels.shape[1::-1]).ravel() ** f32(_SALIENCY_POWER) + f32(_LEAST_WEIGHT)
    fine = np.bincount(cells, weights, math.prod(_FINE_BINS)).astype(f32)
    hue, saturation, value = _soft_bins()
    by_hue = (hue @ fine.reshape(_FINE_BINS[0], -1)).reshape(-1, *_FINE_BINS[1:])
    return (saturation @ by_hue @ value.T).ravel() ** f32(_COUNT_POWER)


def _evenly_lit(pixels: np.ndarray) -> np.ndarray:
    """Partly undo the white balance and the exposure, which differ between shots of one thing."""
    means = np.array(cv2.mean(pixels)[:3]) + _BLACK_LEVEL
    gains = (means.mean() / means) ** _WHITE_BALANCE_POWER * (_MIDDLE_GREY / means.mean()) ** _EXPOSURE_POWER
    return cv2.transform(pixels, np.diag(gains))


@functools.cache
def _soft_bins() -> list[np.ndarray]:
    """For hue, saturation and value: how each fine bin is shared between its two nearest coarse ones."""
    shares = []
    for axis, (coarse, fine) in enumerate(zip(_COLOUR_BINS, _FINE_BINS, strict=True)):
        is_circle = axis == 0
        gap = np.abs((np.arange(fine) + 0.5) / fine * (coarse - 1 + is_circle) - np.arange(coarse)[:, None])
        shares.append((1 - (np.minimum(gap, coarse - gap) if is_circle else gap)).clip(0).astype(f32))
    return shares


def _similarity(cosines: np.ndarray) -> np.ndarray:
    return ((cosines + f32(_COSINE_FLOOR)) / f32(1 + _COSINE_FLOOR)) ** f32(_POWER)


DESCRIPTOR = GlobalDescriptor(_describe, math.prod(_COLOUR_BINS), _similarity, version=lambda: "1", levels=_LEVELS)
