"""Let the pixels decide what two files are to each other."""

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.alignment import Overlay, refine
from cbir.duplicates.detail import Verdict, compare_detail
from cbir.duplicates.difference import Difference, find_difference, resemblance
from cbir.duplicates.frames import Coding, Frame, load_frames
from cbir.duplicates.margins import Margin, has_seam, is_centred, margin

_ALIGNING_PIXELS = (60_000, 400_000)
_FIRST_LOOK_PIXELS = 1_300_000
_CLOSE_LOOK_PIXELS = 8_300_000  # a 4K screen, pixel for pixel
_MOST_LOADED_PIXELS = 13_000_000  # a picture with four times as many is loaded at half its size
_WHOLE_FRAME_TOLERANCE = 0.015
_TRACKING_NOISE = 0.4  # pixels
_LEAST_RESEMBLANCE = 0.6
_LEAST_INSIDE = 0.75


class Candidate(NamedTuple):
    first: str
    second: str
    transform: np.ndarray
    """Roughly, from the first into the second."""


class Side(NamedTuple):
    """One of two compared files."""

    margin: Margin = Margin.NONE
    """What it has outside the other's frame."""
    has_seam: bool = False
    """Whether the other looks pasted into it."""
    is_padded: bool = False
    """Whether its plain margin was added, and is not a sky or a page's own."""
    has_camera_metadata: bool = False
    is_master: bool = False
    """Whether it holds more than it shows: layers, or a sensor's data."""


@dataclass(frozen=True, eq=False)
class Comparison:
    transform: np.ndarray
    """From the first into the second."""
    sides: tuple[Side, Side] = (Side(), Side())
    difference: str | None = None
    """None if they have the same pixels wherever both lie. Otherwise the name of the relation."""
    boxes: np.ndarray = field(default_factory=lambda: np.empty((0, 4, 2)))
    """Where they differ, as corners in fractions of the first."""
    detail: Verdict | None = None

    def reversed(self) -> Comparison:
        return replace(
            self,
            transform=np.linalg.inv(self.transform),
            sides=self.sides[::-1],
            boxes=transforms.apply(self.transform, self.boxes),
            detail=self.detail and self.detail.reversed(),
        )


def compare(candidate: Candidate) -> Comparison | None:
    """None if they are different pictures."""
    first, second, transform = candidate
    if transforms.area_ratio(transform) > 1:  # the grid goes on the inner one
        turned = _compare(second, first, np.linalg.inv(transform))
        return turned and turned.reversed()
    return _compare(first, second, transform)


def _compare(first_path: str, second_path: str, rough: np.ndarray) -> Comparison | None:
    with _frame_pairs(first_path, second_path, _FIRST_LOOK_PIXELS) as pairs:
        if not (aligned := _align(*next(pairs), rough)):
            return None
        overlay, difference = aligned
        if difference and resemblance(overlay) < _LEAST_RESEMBLANCE:
            return None
        kind = _kind(overlay, difference, pairs)
    if not kind and _has_unseen_pixels(overlay):
        with _frame_pairs(first_path, second_path, _MOST_LOADED_PIXELS) as pairs:
            overlay, difference = _look_closely(*next(pairs), overlay.transform)
            kind = _kind(overlay, difference, pairs)
    first, second, transform = overlay.first, overlay.second, overlay.transform
    inverse = np.linalg.inv(transform)
    sides = _side(first, inverse, second), _side(second, transform, first)
    if sides[0].margin == sides[1].margin == Margin.SCENE:
        if kind and transforms.share_inside(transform) < _LEAST_INSIDE:
            return None
        kind = kind or "overlap"
    return Comparison(transform, sides, kind, difference.boxes(), compare_detail(first, second, transform))


@contextlib.contextmanager
def _frame_pairs(first: str, second: str, pixels: int) -> Iterator[Iterator[tuple[Frame, Frame]]]:
    """Once the shorter file has ended, its frame is None."""
    with (
        contextlib.closing(load_frames(first, pixels)) as ours,
        contextlib.closing(load_frames(second, pixels)) as theirs,
    ):
        yield itertools.zip_longest(ours, theirs)


def _align(first: Frame, second: Frame, rough: np.ndarray) -> tuple[Overlay, Difference] | None:
    """Most copies lie frame on frame, which is exact and needs no detail to track. So that is tried first."""
    whole, exact = transforms.nearest_frame_map(rough, _WHOLE_FRAME_TOLERANCE), None
    if whole is not None:
        overlay = Overlay(first, second, whole, _FIRST_LOOK_PIXELS)
        exact = overlay, find_difference(overlay)
        if not exact[1]:
            return exact
    transform = None
    for pixels in _ALIGNING_PIXELS:
        better = refine(Overlay(first, second, rough if transform is None else transform, pixels))
        if better is None:
            break
        transform = better
    if transform is None:
        return exact
    overlay = Overlay(first, second, transform, _FIRST_LOOK_PIXELS)
    if exact and _is_frame_on_frame(overlay):
        return exact
    return overlay, find_difference(overlay)


def _look_closely(first: Frame, second: Frame, transform: np.ndarray) -> tuple[Overlay, Difference]:
    """The first look can miss a changed digit in a large picture."""
    overlay = Overlay(first, second, transform, _CLOSE_LOOK_PIXELS)
    if (difference := find_difference(overlay)) and (better := refine(overlay)) is not None:
        moved = replace(overlay, transform=better)
        if not (_is_frame_on_frame(moved) and _is_frame_on_frame(overlay)):
            return moved, find_difference(moved)
    return overlay, difference


def _is_frame_on_frame(overlay: Overlay) -> bool:
    """As nearly as tracking can tell. A warp by its error would only blur a difference away."""
    return transforms.nearest_frame_map(overlay.transform, _TRACKING_NOISE / max(overlay.size)) is not None


def _has_unseen_pixels(overlay: Overlay) -> bool:
    is_reduced = any(frame.loaded_size != frame.size for frame in (overlay.first, overlay.second))
    return is_reduced or replace(overlay, most_pixels=_CLOSE_LOOK_PIXELS).size != overlay.size


def _kind(overlay: Overlay, difference: Difference, later_frames: Iterator[tuple[Frame, Frame]]) -> str | None:
    """How two files differ, given their first frames' overlay and difference."""
    times = overlay.first.taken, overlay.second.taken
    # One may have lost the fraction of its second.
    if times[0] and times[1] and not (times[0].startswith(times[1]) or times[1].startswith(times[0])):
        return "reshot"
    if difference:
        return "recoloured" if difference.is_recoloured else "edited"
    for first, second in later_frames:
        if first is None or second is None or find_difference(replace(overlay, first=first, second=second)):
            return "frames"
    return None


def _side(frame: Frame, into_frame: np.ndarray, other: Frame) -> Side:
    outside = margin(frame, into_frame, other)
    seam = outside != Margin.NONE and has_seam(frame, into_frame, other)
    is_padded = outside == Margin.PLAIN and (seam or is_centred(frame, into_frame))
    return Side(outside, seam, is_padded, frame.has_camera_metadata, frame.coding >= Coding.LAYERED)
