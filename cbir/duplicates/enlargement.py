"""Tell an enlargement from the source of a reduction."""

import math

import cv2
import numpy as np
from scipy.fft import dctn, idctn

from cbir.duplicates import transforms
from cbir.duplicates.compression import outlier_share
from cbir.duplicates.frames import Coding, Frame
from cbir.duplicates.patches import patches, root_mean_square

# Bands of frequency, as fractions of the highest that the coarser picture can hold.
_MIDDLE_BAND, _TOP_BAND, _BAND_BEYOND = (0.5, 0.75), (0.6, 0.9), (1.0, 1.3)
_KERNELS = cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_NEAREST
_GAINS_A_BAND = 8
_MOST_TOP = 1.28  # of a cubic enlargement's energy. A reduction's source has about 1.8, unless that was sharpened
# New energy beyond, as a share of the middle band's. An enlargement has only its own rounding or compression there.
_MOST_NEW_LOSSLESS, _MOST_NEW_LOSSY, _MOST_NEW_COARSE_JPEG = 0.015, 0.03, 0.2
_MOST_UNEXPLAINED = 0.0035  # that share, times the share of coefficients that a JPEG's rounding does not explain


def is_enlarged(finer: Frame, coarser: Frame, transform: np.ndarray) -> bool:
    """Whether the finer picture holds nothing that some enlargement of the coarser one would not."""
    (own, cubic), (_, linear), (_, blocky) = (
        np.array(patches(finer, coarser, transform, kernel), np.float32) for kernel in _KERNELS
    )
    if 2 * root_mean_square(own - blocky) < root_mean_square(own - cubic):
        return True
    zoom = math.sqrt(transforms.zooms(np.linalg.inv(transform), coarser.loaded_size, finer.loaded_size).prod())
    down, across = (zoom * np.arange(length) / length for length in own.shape)
    frequency = np.maximum.outer(down, across)
    middle, top, beyond = (
        (frequency > low) & (frequency < high) for low, high in (_MIDDLE_BAND, _TOP_BAND, _BAND_BEYOND)
    )
    if not (middle.any() and top.any() and beyond.any()):
        return False
    spectrum, cubic_spectrum, linear_spectrum = (dctn(patch, norm="ortho") for patch in (own, cubic, linear))
    if np.square(spectrum[top]).mean() >= _MOST_TOP * np.square(cubic_spectrum[top]).mean():
        return False
    fits = (_fitted(enlarged, spectrum, down, across) for enlarged in (cubic_spectrum, linear_spectrum))
    predicted = min(fits, key=lambda fit: root_mean_square(spectrum - fit))
    new = np.square(spectrum - predicted)[beyond].mean() / (np.square(spectrum[middle]).mean() + 1e-9)
    if new < (_MOST_NEW_LOSSY if finer.coding <= Coding.LOSSY else _MOST_NEW_LOSSLESS):
        return True
    if finer.jpeg is None or finer.loaded_size != finer.size or new >= _MOST_NEW_COARSE_JPEG:
        return False
    return bool(new * outlier_share(idctn(predicted, norm="ortho"), own, finer.jpeg.steps) < _MOST_UNEXPLAINED)


def _fitted(spectrum: np.ndarray, target: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """The spectrum under the gains that bring it nearest the target, which stand for Lanczos or a sharpening."""
    rows, columns = ((frequencies * _GAINS_A_BAND).astype(int) for frequencies in (down, across))
    bins = np.add.outer(rows * (columns[-1] + 1), columns).ravel()
    gains = np.bincount(bins, (spectrum * target).ravel()) / (np.bincount(bins, np.square(spectrum).ravel()) + 1e-3)
    return spectrum * gains[bins].reshape(spectrum.shape)
