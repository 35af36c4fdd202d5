"""From a comparison of two pictures: which is the one to keep, why, and whether the other can go."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.comparison import Comparison
from cbir.duplicates.files import File
from cbir.duplicates.margins import Margin
from cbir.duplicates.results import CONFIRMED

_NANOSECONDS_A_SITTING = 60 * 10**9  # files written within a minute were probably copied together
BY_NAME = "nothing tells them apart but their names"

_WHOLE_SHARE = 0.95


@dataclass(frozen=True)
class Content:
    """The files that have one digest, the best first."""

    files: Sequence[File]
    is_kept: bool
    """Whether the best is in a folder that is to be kept."""

    @property
    def id(self) -> int:
        return self.files[0].entry.id

    @property
    def modified(self) -> int:
        return min(file.modified for file in self.files)


class Link(NamedTuple):
    """What one picture is to a better one."""

    best: int
    other: int
    relation: str
    reason: str
    transform: np.ndarray
    """From the other into the best."""
    boxes: np.ndarray
    """Where they differ, in fractions of the other."""

    @property
    def is_confirmed(self) -> bool:
        return self.relation in CONFIRMED


class _Preference(NamedTuple):
    first_wins: bool
    reason: str


def judge(first: Content, second: Content, comparison: Comparison) -> Link:
    if comparison.sides[1].margin == Margin.SCENE > comparison.sides[0].margin:
        return judge(second, first, comparison.reversed())
    outer, inner = comparison.sides
    if outer.margin == Margin.SCENE > inner.margin:
        first_wins, reason, relation = _judge_part(first, second, comparison)
    else:
        first_wins, reason = _prefer(first, second, comparison)
        relation = comparison.difference or "whole"
    best, other, seen = (first, second, comparison.reversed()) if first_wins else (second, first, comparison)
    if relation in CONFIRMED and seen.sides[0].is_master:
        relation = "master"
    boxes = (
        transforms.apply(np.linalg.inv(seen.transform), transforms.CORNERS)[None]
        if relation == "collage"
        else seen.boxes
    )
    return Link(best.id, other.id, relation, reason, seen.transform, boxes)


def _is_older(first: int, second: int) -> bool:
    return first < second - _NANOSECONDS_A_SITTING


def _judge_part(whole: Content, part: Content, comparison: Comparison) -> tuple[bool, str, str]:
    """Whether the whole wins, why, and the loser's relation."""
    (outer, inner), detail = comparison.sides, comparison.detail
    if outer.has_seam:
        return False, "it was pasted into the others", "collage"
    is_sharper = detail is not None and detail.is_decisive and not detail.first_is_better
    is_source = _is_older(part.modified, whole.modified) or (
        inner.has_camera_metadata and not outer.has_camera_metadata
    )
    if comparison.difference:
        relation = comparison.difference
    elif is_sharper or is_source:
        relation = "source"
    else:
        relation = "whole" if transforms.share_inside(comparison.transform) > _WHOLE_SHARE else "part"
    return True, "it shows the most of the scene", relation


def _prefer(first: Content, second: Content, comparison: Comparison) -> _Preference:
    """Between two that show the same scene. The first thing that tells them apart decides."""
    (one, two), detail = comparison.sides, comparison.detail
    by_detail = _Preference(detail.first_is_better, detail.reason) if detail else None
    if by_detail and detail and detail.is_decisive and not comparison.difference:
        return by_detail
    entries = first.files[0].entry, second.files[0].entry
    merits: list[tuple[int, int, str]] = [
        (first.is_kept, second.is_kept, "it is in a folder to keep"),
        (one.has_camera_metadata, two.has_camera_metadata, "it has the camera's metadata"),
        (_is_older(first.modified, second.modified), _is_older(second.modified, first.modified), "it is the oldest"),
        (not one.is_padded, not two.is_padded, "it has no padding"),
        (one.margin, two.margin, "it shows the most of the scene"),
    ]
    # Between different pictures, a slight lead in detail is noise, by which three could beat each other in turn.
    if by_detail and detail and (detail.is_decisive or not comparison.difference):
        merits.append((by_detail.first_wins, not by_detail.first_wins, by_detail.reason))
    smallest = (
        "it is the smallest file" if comparison.difference else "it is the smallest file, and none has more detail"
    )
    merits.append((-entries[0].stat.bytes, -entries[1].stat.bytes, smallest))
    for ours, theirs, reason in merits:
        if ours != theirs:
            return _Preference(ours > theirs, reason)
    return _Preference(entries[0].path < entries[1].path, BY_NAME)
