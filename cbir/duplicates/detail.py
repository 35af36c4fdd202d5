"""Which of two copies holds more of the scene's real detail. Enlarging and a larger encoding add none."""

import math
from typing import NamedTuple

import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.compression import Trace, gain_and_loss, trace
from cbir.duplicates.enlargement import is_enlarged
from cbir.duplicates.frames import Coding, Frame
from cbir.duplicates.patches import patches, root_mean_square

_SAME_SCALE = 1.02
_SAME_PIXELS = 0.5  # levels, as a root mean square
_CLEAR_GHOST, _GHOST_LEAD = 0.12, 0.15
_NO_OUTLIERS, _FEW_OUTLIERS, _SOME_OUTLIERS, _MANY_OUTLIERS = 0.01, 0.05, 0.15, 0.25
_SLIGHT_LEAD, _CLEAR_LEAD = 0.005, 0.03


class Verdict(NamedTuple):
    first_is_better: bool
    reason: str
    is_decisive: bool = True
    """If not, their detail counts as equal, and this only breaks a tie between their metadata and their dates."""

    def reversed(self) -> Verdict:
        return self._replace(first_is_better=not self.first_is_better)


def compare_detail(first: Frame, second: Frame, transform: np.ndarray) -> Verdict | None:
    """None if they are equals. The first lies within the second, or nearly."""
    if first.coding != second.coding and Coding.RAW in (first.coding, second.coding):
        return Verdict(first.coding > second.coding, "it is the camera's RAW file")
    inverse = np.linalg.inv(transform)
    zoom = math.sqrt(transforms.zooms(transform, first.size, second.size).prod())
    is_same_scale = 1 / _SAME_SCALE < zoom < _SAME_SCALE
    if (
        is_same_scale
        and root_mean_square(np.subtract(*patches(first, second, transform), dtype=np.float32)) < _SAME_PIXELS
    ):
        holds_more = first.coding != second.coding and max(first.coding, second.coding) >= Coding.DEEP
        return (
            Verdict(first.coding > second.coding, "it has layers, or more than 8 bits a colour") if holds_more else None
        )

    of_first, of_second = trace(first, second, transform), trace(second, first, inverse)
    source, made = (of_first, of_second) if of_first.ghost > of_second.ghost else (of_second, of_first)
    # On one grid, a coarse JPEG can pass for the source of a fine one, but has lost too much to be made from it.
    is_coarser = is_same_scale and made.outliers > _SOME_OUTLIERS
    if source.ghost > max(_CLEAR_GHOST, made.ghost + _GHOST_LEAD) and not is_coarser:
        return Verdict(source is of_first, "the others show traces of its compression", is_decisive=is_same_scale)

    if not is_same_scale:
        finer, coarser, into_coarser = (first, second, transform) if zoom < 1 else (second, first, inverse)
        if is_enlarged(finer, coarser, into_coarser):
            return Verdict(coarser is first, "the larger copies are only enlarged", is_decisive=False)
        return Verdict(finer is first, "it has the most detail")

    if _fineness(first) >= _fineness(second):
        return _compare_codings(first, second, transform, of_first, of_second)
    verdict = _compare_codings(second, first, inverse, of_second, of_first)
    return verdict and verdict.reversed()


def _fineness(frame: Frame) -> tuple[Coding, float]:
    """What its coding could hold."""
    return frame.coding, -frame.jpeg.steps.mean() if frame.jpeg else 0.0


def _compare_codings(
    fine: Frame, coarse: Frame, transform: np.ndarray, of_fine: Trace, of_coarse: Trace
) -> Verdict | None:
    """Of two at one scale. The finer coding may hold a copy that had already lost more than the coarser one."""
    if coarse.coding == Coding.PALETTE < fine.coding:  # its dither would pass for detail
        return Verdict(True, "it is the least compressed")
    gain, loss = gain_and_loss(fine, coarse, transform)
    # Neither holds if the coarse one is no JPEG.
    is_source, is_no_source = of_coarse.outliers < _FEW_OUTLIERS, of_coarse.outliers >= _FEW_OUTLIERS
    is_in_doubt = is_no_source or (fine.coding == coarse.coding and coarse.jpeg is None)
    has_more = gain > _CLEAR_LEAD and loss < -_SLIGHT_LEAD
    if loss > (_SLIGHT_LEAD if is_in_doubt else _CLEAR_LEAD):
        return Verdict(False, "it has the most detail", is_decisive=loss > _CLEAR_LEAD)
    if gain < _SLIGHT_LEAD and of_coarse.outliers > _MANY_OUTLIERS:
        return Verdict(False, "the larger encodings hold no more", is_decisive=False)
    if fine.coding > coarse.coding:
        return Verdict(True, "it is the least compressed", is_decisive=has_more or not is_no_source)
    if _looks_converted(fine, of_fine, of_coarse):
        return Verdict(False, "the others look converted from it", is_decisive=False)
    if is_source or (fine.jpeg and of_coarse.outliers < _SOME_OUTLIERS):
        return Verdict(True, "it is the least compressed", is_decisive=has_more or of_fine.outliers > _MANY_OUTLIERS)
    if has_more or (gain > _SLIGHT_LEAD and coarse.jpeg is None):  # one JPEG's noise is a gain on another's grid
        return Verdict(True, "it has the most detail", is_decisive=has_more)
    return None


def _looks_converted(fine: Frame, of_fine: Trace, of_coarse: Trace) -> bool:
    """Whether the finer coding was made from the coarser JPEG."""
    if fine.jpeg is None:  # a WebP or an AVIF that is not the JPEG's source. A camera's HEIC was made from no JPEG
        return of_coarse.outliers >= _FEW_OUTLIERS and not fine.has_camera_metadata
    if of_fine.outliers < _NO_OUTLIERS and of_coarse.ghost > of_fine.ghost + _GHOST_LEAD:
        return True
    return of_fine.outliers < of_coarse.outliers  # otherwise its finer steps would be the harder to round to
