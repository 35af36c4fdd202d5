"""What the DCT coefficients of two copies tell of how each was compressed."""

import math
from typing import NamedTuple

import numpy as np

from cbir.duplicates.frames import BLOCK, Frame
from cbir.duplicates.patches import block_dct, patches

_LOW_FREQUENCIES = np.isin(np.add.outer(np.arange(BLOCK), np.arange(BLOCK)), (1, 2, 3))  # which survive resampling
_LARGEST_LEVEL = 3  # a slight loss of contrast would move a larger coefficient by a whole step
_FEWEST_COEFFICIENTS = 60
_DECODING_NOISE = 1.0  # levels, from rounding to 8-bit colours. It is more than half a step of a fine JPEG
_FINE_STEP = 4  # levels; above the noise of decoding
_ROUNDING_SLACK = 0.75  # of a quantisation step


class Trace(NamedTuple):
    """How another picture's DCT coefficients lie about a JPEG's, in units of its quantisation steps."""

    ghost: float = -0.1
    """Near 1 if they cluster on its values, as they do in whatever was made from it. A little below 0 in its source."""
    outliers: float = math.nan
    """The share that would not round to its values. Its source has next to none."""


def trace(jpeg: Frame, other: Frame, transform: np.ndarray) -> Trace:
    """After Farid, "Exposing Digital Forgeries From JPEG Ghosts", 2009."""
    if jpeg.jpeg is None or jpeg.loaded_size != jpeg.size:
        return Trace()
    own, theirs = (block_dct(patch) / jpeg.jpeg.steps for patch in patches(jpeg, other, transform))
    levels = np.abs(np.rint(own))
    is_telling = _LOW_FREQUENCIES & (levels >= 1) & (levels <= _LARGEST_LEVEL)
    errors = np.abs(theirs - own)
    is_outlier = errors > np.maximum(0.6, 0.5 + _DECODING_NOISE / jpeg.jpeg.steps)
    errors = errors[is_telling]
    if len(errors) < _FEWEST_COEFFICIENTS:
        return Trace()
    return Trace(float(np.cos(2 * np.pi * errors.clip(max=0.5)).mean()), float(is_outlier[is_telling].mean()))


def outlier_share(source: np.ndarray, jpeg: np.ndarray, steps: np.ndarray) -> float:
    """Of the coefficients that either patch has, at any frequency: those in which the source is not the JPEG's."""
    ours, theirs = (block_dct(patch) / steps for patch in (source, jpeg))
    is_coded = np.maximum(np.abs(ours), np.abs(theirs)) > 0.5
    is_coded[..., 0, 0] = False
    errors = np.abs(ours - theirs)[is_coded]
    return float(np.mean(errors > _ROUNDING_SLACK)) if len(errors) else 1.0


def gain_and_loss(fine: Frame, coarse: Frame, transform: np.ndarray) -> tuple[float, float]:
    """The fine one's lead in small DCT coefficients, and the coarse one's in those that its quantisation keeps.

    Each is measured on both grids, as a JPEG is sparse on its own, and the other picture is softened by its warp.
    """
    grids = patches(fine, coarse, transform), patches(coarse, fine, np.linalg.inv(transform))[::-1]
    spectra = [[block_dct(patch) for patch in pair] for pair in grids]

    def lead(steps: np.ndarray | int) -> float:
        return float(np.mean([_lead(ours / steps, theirs / steps) for ours, theirs in spectra]))

    return lead(_FINE_STEP), -lead(np.maximum(coarse.jpeg.steps, _FINE_STEP) if coarse.jpeg else _FINE_STEP)


def _lead(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of coefficients that only we have, less that which only they have.

    They are in units of quantisation steps. Those near half a step count for neither, as they round either way.
    """
    ours, theirs = (np.abs(blocks.reshape(-1, BLOCK**2)[:, 1:]) for blocks in (ours, theirs))
    is_present = np.maximum(ours, theirs) > _ROUNDING_SLACK
    is_lost = is_present & (np.minimum(ours, theirs) < 1 - _ROUNDING_SLACK)
    return float(np.sign(ours - theirs)[is_lost].sum() / max(is_present.sum(), _FEWEST_COEFFICIENTS))
