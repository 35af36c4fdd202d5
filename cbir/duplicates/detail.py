"""Which of two copies holds more of the scene's real detail. Enlarging and a larger encoding add none."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy.fft import dctn

from cbir.duplicates import transforms
from cbir.duplicates.alignment import warped
from cbir.duplicates.frames import BLOCK, Coding, Frame

_SAME_SCALE = 1.02
_SAME_PIXELS = 0.5  # levels, as a root mean square
_PATCH = 512

_DCT = cv2.dct(np.eye(BLOCK, dtype=np.float32), flags=cv2.DCT_ROWS).T
_LOW_FREQUENCIES = np.isin(np.add.outer(np.arange(BLOCK), np.arange(BLOCK)), (1, 2, 3))  # which survive resampling
_LARGEST_LEVEL = 3  # a slight loss of contrast would move a larger coefficient by a whole step
_FEWEST_COEFFICIENTS = 60
_CLEAR_GHOST, _GHOST_LEAD = 0.12, 0.15
_FEW_OUTLIERS, _OUTLIER_LEAD, _MANY_OUTLIERS = 0.05, 0.03, 0.25

# Bands of frequency, as fractions of the highest that the coarser picture can hold.
_MIDDLE_BAND, _TOP_BAND, _BAND_BEYOND = (0.5, 0.75), (0.6, 0.9), (1.0, 1.3)
_MOST_BEYOND = 0.2  # of the middle band's energy; an enlargement has only its own noise there
_ENLARGED_TOP = (0.6, 1.28)  # of a cubic enlargement's energy. A reduction's source has about 1.8


class Verdict(NamedTuple):
    first_is_better: bool
    reason: str
    is_decisive: bool = True
    """If not, their detail counts as equal, and this only breaks a tie between their metadata and their dates."""


class _Trace(NamedTuple):
    """How another picture's DCT coefficients lie about a JPEG's, in units of its quantisation steps."""

    ghost: float = -0.1
    """Near 1 if they cluster on its values, as they do in whatever was made from it. A little below 0 in its source."""
    outliers: float = math.nan
    """The share that would not round to its values. Its source has next to none."""


def compare_detail(first: Frame, second: Frame, transform: np.ndarray) -> Verdict | None:
    """None if they are equals. The first lies within the second, or nearly."""
    if first.coding != second.coding and Coding.RAW in (first.coding, second.coding):
        return Verdict(first.coding > second.coding, "it is the camera's RAW file")
    inverse = np.linalg.inv(transform)
    zoom = math.sqrt(transforms.zooms(transform, first.size, second.size).prod())
    is_same_scale = 1 / _SAME_SCALE < zoom < _SAME_SCALE
    if (
        is_same_scale
        and _root_mean_square(np.subtract(*_patches(first, second, transform), dtype=np.float32)) < _SAME_PIXELS
    ):
        holds_more = first.coding != second.coding and max(first.coding, second.coding) >= Coding.DEEP
        return (
            Verdict(first.coding > second.coding, "it has layers, or more than 8 bits a colour") if holds_more else None
        )

    of_first, of_second = _trace(first, second, transform), _trace(second, first, inverse)
    source, made = (of_first, of_second) if of_first.ghost > of_second.ghost else (of_second, of_first)
    # On one grid, a coarse JPEG can pass for the source of a fine one, but has lost too much to be made from it.
    is_coarser = is_same_scale and made.outliers > _MANY_OUTLIERS
    if source.ghost > max(_CLEAR_GHOST, made.ghost + _GHOST_LEAD) and not is_coarser:
        return Verdict(source is of_first, "the others show traces of its compression", is_decisive=is_same_scale)

    if not is_same_scale:
        finer, coarser, into_coarser = (first, second, transform) if zoom < 1 else (second, first, inverse)
        if _is_enlarged(finer, coarser, into_coarser):
            return Verdict(coarser is first, "the larger copies are only enlarged", is_decisive=False)
        return Verdict(finer is first, "it has the most detail")

    if first.coding != second.coding:
        return Verdict(first.coding > second.coding, "it is the least compressed")
    for is_first, own, other in ((True, of_first, of_second), (False, of_second, of_first)):
        rounds_to_other = other.outliers < _FEW_OUTLIERS and not own.outliers < other.outliers + _OUTLIER_LEAD
        if rounds_to_other or own.outliers > other.outliers + _MANY_OUTLIERS:
            return Verdict(is_first, "it is the least compressed", is_decisive=own.outliers > _MANY_OUTLIERS)
    return None


def _patches(
    frame: Frame, other: Frame, transform: np.ndarray, interpolation: int = cv2.INTER_CUBIC
) -> tuple[np.ndarray, np.ndarray]:
    """The brightness of both, on the frame's own pixels, over whole JPEG blocks from the middle of the overlap."""
    size = np.array(frame.loaded_size)
    corners = transforms.apply(np.linalg.inv(transform), transforms.CORNERS).clip(0, 1) * size
    centre, extent = corners.mean(axis=0), np.minimum(0.7 * np.ptp(corners, axis=0), _PATCH)
    origin = np.array(frame.jpeg.origin if frame.jpeg else (0, 0))
    left, top = (origin + np.ceil((centre - extent / 2 - origin) / BLOCK).clip(0) * BLOCK).astype(int)
    own = frame.luma[min(top, size[1] - 1) :, min(left, size[0] - 1) :][
        : max(1, int(extent[1])), : max(1, int(extent[0]))
    ]
    height, width = own.shape
    into_frame = np.array([[width / size[0], 0, left / size[0]], [0, height / size[1], top / size[1]], [0, 0, 1]])
    return own, warped(other.luma, transform @ into_frame, (width, height), interpolation)


def _trace(jpeg: Frame, other: Frame, transform: np.ndarray) -> _Trace:
    """After Farid, "Exposing Digital Forgeries From JPEG Ghosts", 2009."""
    if jpeg.jpeg is None or jpeg.loaded_size != jpeg.size:
        return _Trace()
    own, theirs = (_block_dct(patch) / jpeg.jpeg.steps for patch in _patches(jpeg, other, transform))
    levels = np.abs(np.rint(own))
    errors = np.abs(theirs - own)[_LOW_FREQUENCIES & (levels >= 1) & (levels <= _LARGEST_LEVEL)]
    if len(errors) < _FEWEST_COEFFICIENTS:
        return _Trace()
    return _Trace(float(np.cos(2 * np.pi * errors.clip(max=0.5)).mean()), float(np.mean(errors > 0.6)))


def _block_dct(patch: np.ndarray) -> np.ndarray:
    down, across = patch.shape[0] // BLOCK, patch.shape[1] // BLOCK
    blocks = patch[: down * BLOCK, : across * BLOCK].reshape(down, BLOCK, across, BLOCK).swapaxes(1, 2)
    return _DCT @ blocks.astype(np.float32) @ _DCT.T


def _is_enlarged(finer: Frame, coarser: Frame, transform: np.ndarray) -> bool:
    """Whether the finer picture has little beyond the coarser one's frequencies, and no more just below them."""
    own, cubic = (patch.astype(np.float32) for patch in _patches(finer, coarser, transform))
    blocky = _patches(finer, coarser, transform, cv2.INTER_NEAREST)[1]
    if 2 * _root_mean_square(own - blocky) < _root_mean_square(own - cubic):
        return True
    zoom = math.sqrt(transforms.zooms(np.linalg.inv(transform), coarser.loaded_size, finer.loaded_size).prod())
    frequency = zoom * np.maximum.outer(*(np.arange(length) / length for length in own.shape))
    middle, top, beyond = (
        (frequency > low) & (frequency < high) for low, high in (_MIDDLE_BAND, _TOP_BAND, _BAND_BEYOND)
    )
    if not (middle.any() and top.any() and beyond.any()):
        return False
    energy, cubic_energy = (np.square(dctn(patch, norm="ortho")) for patch in (own, cubic))
    least, most = np.multiply(_ENLARGED_TOP, cubic_energy[top].mean())
    return bool(energy[beyond].mean() < _MOST_BEYOND * energy[middle].mean() and least < energy[top].mean() < most)


def _root_mean_square(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).mean())
