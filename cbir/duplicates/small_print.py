"""Find a changed character in a page or a screenshot, where it is no larger than the copy's compression noise.

That noise has a known bound: a JPEG's DCT coefficients lie within half a step of its source's. So the coarser picture
is predicted from the finer one, and only what lies beyond that bound counts, block by block.
"""

import math

import cv2
import numpy as np
from PIL import Image

from cbir.duplicates import transforms
from cbir.duplicates.alignment import Overlay, shared_area, size_to_warp_at, warped
from cbir.duplicates.frames import BLOCK, Frame
from cbir.duplicates.patches import FLAT_DCT, blocks

_GROUND_LEVELS, _LEAST_GROUND = 8, 0.25  # a page has this share of its pixels within so many levels
_LEAST_CONTRAST = 40  # levels, in a block that may hold print
_SAME_ZOOM = 0.02
_RESAMPLERS = (Image.Resampling.LANCZOS, Image.Resampling.BICUBIC, Image.Resampling.BILINEAR, Image.Resampling.BOX)
_FITTED_BLOCKS, _BLOCKS_A_PASS = 300, 1024
_BLACK, _WHITE = 2, 253
_PROJECTIONS, _OVERSHOOT = 10, 1.9
_CONTRAST_OFFSET = 300  # levels. A block's error grows with its contrast, but less than in proportion
_LEAST_EXCESS, _NOISE_QUANTILE, _NOISE_GAIN = 0.06, 0.98, 2.0

f32 = np.float32


def changed_print(overlay: Overlay) -> np.ndarray:
    """On the overlay's grid: 255 in the blocks that differ."""
    mask = np.zeros_like(overlay.shared)
    if not _is_page(overlay.lumas[0]):
        return mask
    is_first = _is_coarser(overlay.first, overlay.second, overlay.transform)
    coarse, fine = (overlay.first, overlay.second) if is_first else (overlay.second, overlay.first)
    into_fine = overlay.transform if is_first else np.linalg.inv(overlay.transform)
    corners = _changed_blocks(coarse, fine, into_fine)[:, None] + BLOCK * transforms.CORNERS
    corners = corners / coarse.loaded_size
    for block in corners if is_first else transforms.apply(into_fine, corners):
        cv2.fillConvexPoly(mask, (block * overlay.size).astype(np.int32), 255)
    return mask


def _is_page(luma: np.ndarray) -> bool:
    sample = luma[::3, ::3].ravel()
    counts = np.convolve(np.bincount(sample), np.ones(_GROUND_LEVELS))
    return bool(counts.max() > _LEAST_GROUND * len(sample))


def _steps(frame: Frame) -> np.ndarray:
    """0 for any but a JPEG with all its pixels."""
    return frame.jpeg.steps.ravel() if frame.jpeg and frame.loaded_size == frame.size else np.zeros(BLOCK**2)


def _is_coarser(first: Frame, second: Frame, transform: np.ndarray) -> bool:
    zoom = math.prod(transforms.zooms(transform, first.loaded_size, second.loaded_size))
    return bool(zoom > 1 if abs(zoom - 1) > _SAME_ZOOM else _steps(first).sum() >= _steps(second).sum())


def _changed_blocks(coarse: Frame, fine: Frame, transform: np.ndarray) -> np.ndarray:
    """The top left pixel of each, in the coarse frame."""
    steps, size = _steps(coarse), coarse.loaded_size
    left, top = origin = coarse.jpeg.origin if coarse.jpeg and steps.any() else (0, 0)
    plain = warped(fine.luma, transform, size)
    own, other, shared = (blocks(plane[top:, left:]) for plane in (coarse.luma, plain, shared_area(transform, size)))
    contrast = np.maximum(np.ptp(own, axis=(2, 3)), np.ptp(other, axis=(2, 3)))
    places = np.argwhere((contrast > _LEAST_CONTRAST) & shared.all(axis=(2, 3)))
    if not len(places):
        return places
    # A blend of these imitates most programs' resizing.
    others = *_resamplings(fine.luma, transform, size), cv2.GaussianBlur(plain, (3, 3), 0)
    versions = [other, *(blocks(plane[top:, left:]) for plane in others)]

    def pixels(chosen: np.ndarray) -> np.ndarray:
        """The coarse frame and then each version × blocks × pixels."""
        return np.array([each[*chosen.T].reshape(-1, BLOCK**2) for each in (own, *versions)], f32)

    blend, parts = _blend(pixels(places[:: len(places) // _FITTED_BLOCKS + 1]), steps), []
    for start in range(0, len(places), _BLOCKS_A_PASS):
        values = pixels(places[start : start + _BLOCKS_A_PASS])
        parts.append(_unexplained(values[0], np.tensordot(blend, values[1:], 1).clip(0, 255), steps))
    excess = np.concatenate(parts) / (contrast[*places.T] + f32(_CONTRAST_OFFSET))
    return places[excess > _LEAST_EXCESS + _NOISE_GAIN * np.quantile(excess, _NOISE_QUANTILE), ::-1] * BLOCK + origin


def _resamplings(luma: np.ndarray, transform: np.ndarray, size: tuple[int, int]) -> list[np.ndarray]:
    """The fine frame on the coarse one's pixels, reduced by each of the usual filters. Empty, if it is no larger."""
    image, reduced_size = Image.fromarray(luma), size_to_warp_at(luma, transform, size)
    reduced = (image.resize(reduced_size, resampler) for resampler in _RESAMPLERS if reduced_size != image.size)
    return [warped(np.asarray(each), transform, size) for each in reduced]


def _blend(pixels: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The versions' weights, which sum to 1. Finely quantised coefficients count for most."""
    own, plain, *others = (pixels @ FLAT_DCT.T / np.maximum(steps, 2)).reshape(len(pixels), -1)
    weights = np.linalg.lstsq(np.transpose(others - plain), own - plain)[0]
    return np.array([1 - weights.sum(), *weights], f32)


def _unexplained(own: np.ndarray, predicted: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """How far each block is from any that the prediction could have been compressed to.

    A black or white pixel may have been clipped from any value beyond, so the nearest such block is found by
    alternating projections.
    """
    least, most = np.where(own <= _BLACK, f32(-np.inf), own), np.where(own >= _WHITE, f32(np.inf), own)
    slack, unclipped = (steps / 2).astype(f32), own
    for _ in range(_PROJECTIONS):
        errors = (unclipped - predicted) @ FLAT_DCT.T
        errors -= errors.clip(-slack, slack)
        unclipped = (unclipped - _OVERSHOOT * errors @ FLAT_DCT).clip(least, most)
    return np.linalg.norm(errors, axis=1)
