"""Check that a picture's matches agree on one mapping of the query into it.

A match has a position, a scale and an angle, so one alone proposes a similarity (Philbin et al., CVPR 2007).
The best proposal is then refined to an affine map. There is no random sampling: the answer is repeatable.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from cbir.core.records import unpack_places
from cbir.describe.kernels import helper, kernel
from cbir.search.votes import Matches

MIN_INLIERS = 4
MIN_EVIDENCE = 18.0
_PROPOSALS = 12
_REPEATS = 1.5  # a feature with more matches than this in one picture can fit by chance, so each counts for less
_COVERAGE_CELLS = 6
_EVIDENCE_BY_DISTANCE = np.clip((26 - np.arange(65)) / 4, 0, 4).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Fit:
    """How well one picture's matches agree. Positions are fractions of each picture's width and height."""

    evidence: float
    query_points: np.ndarray
    """Inliers × 2."""
    picture_points: np.ndarray
    affine: np.ndarray
    """2 × 3, from the query to the picture."""

    @property
    def inliers(self) -> int:
        return len(self.query_points)

    @property
    def verified(self) -> bool:
        return self.inliers >= MIN_INLIERS and self.evidence >= MIN_EVIDENCE

    @property
    def is_mirrored(self) -> bool:
        return bool(self.affine[0, 0] * self.affine[1, 1] < self.affine[0, 1] * self.affine[1, 0])

    def coverage(self, query_points: np.ndarray) -> float:
        """Of the query's features that fall within the picture, the share that lie near an inlier.

        It is low where two pictures share only a frame, a watermark or a caption.
        """
        mapped = query_points @ self.affine[:, :2].T + self.affine[:, 2]
        inside = query_points[((mapped > 0) & (mapped < 1)).all(axis=1)]
        cells, taken = (
            (points * _COVERAGE_CELLS).astype(int) @ (1, _COVERAGE_CELLS) for points in (inside, self.query_points)
        )
        return float(np.bincount(taken, minlength=_COVERAGE_CELLS**2)[cells].astype(bool).sum() / max(len(cells), 1))

    def mirrored(self) -> "Fit":
        """This fit of the mirrored query, as a fit of the query itself."""
        flip = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
        return Fit(self.evidence, self.query_points * (-1, 1) + (1, 0), self.picture_points, self.affine @ flip)

    def corners(self) -> np.ndarray:
        """Where the query's corners fall, from its top left round by the top right; 4 × 2."""
        corners = np.array([[[0.0, 0], [1, 0], [1, 1], [0, 1]]])
        flat = cv2.transform(corners, self.affine)[0]
        if self.inliers < 16:
            return flat
        # Perspective extrapolates wildly from noise, so use it only where it clearly fits better.
        homography = cv2.findHomography(self.query_points, self.picture_points)[0]
        if homography is None:
            return flat
        depth = corners[0] @ homography[2, :2] + homography[2, 2]
        points = self.query_points[None]
        flat_error = np.square(cv2.transform(points, self.affine) - self.picture_points).sum()
        error = np.square(cv2.perspectiveTransform(points, homography) - self.picture_points).sum()
        better = error < 0.7 * flat_error and depth.min() > depth.max() / 3
        return cv2.perspectiveTransform(corners, homography)[0] if better else flat


def verify(
    matches: Matches, slots: np.ndarray, query_places: np.ndarray, query_size: tuple[int, int], sizes: np.ndarray
) -> dict[int, Fit]:
    """The fits of those slots that have one, verified or not."""
    counts = matches.starts[slots + 1] - matches.starts[slots]
    bounds = np.concatenate([[0], counts.cumsum()])
    rows = np.arange(bounds[-1]) + np.repeat(matches.starts[slots] - bounds[:-1], counts)
    feature = matches.feature[rows]
    here, here_scale, here_angle = (values[feature] for values in unpack_places(query_places, 1, 1))
    there, there_scale, there_angle = unpack_places(matches.place[rows], 1, 1)
    # Lengths are in units of the root of each picture's area.
    query_extent = np.array(query_size) / math.sqrt(query_size[0] * query_size[1])
    extents = sizes[slots] / np.sqrt(sizes[slots].prod(axis=1, keepdims=True))
    zoom, turn = there_scale / here_scale, there_angle - here_angle
    pairs = np.column_stack(
        [
            here * query_extent,
            there * np.repeat(extents, counts, axis=0),
            zoom * np.cos(turn),
            zoom * np.sin(turn),
            np.cos(here_angle),
            np.sin(here_angle),
            _EVIDENCE_BY_DISTANCE[matches.distance[rows]] * np.minimum(1, _REPEATS * matches.share[rows]),
        ]
    )
    picture = np.repeat(np.arange(len(slots)), counts)
    order = np.lexsort((-matches.weight[rows], picture))
    pairs, here, there = pairs[order], here[order], there[order]
    maps, evidence, inlier = np.zeros((len(slots), 6)), np.zeros(len(slots)), np.zeros(len(rows), bool)
    _fit_all(pairs, bounds, maps, evidence, inlier, np.empty((2, 4096), np.int64))
    fits = {}
    for i in np.flatnonzero(evidence):
        kept = bounds[i] + np.flatnonzero(inlier[bounds[i] : bounds[i + 1]])
        affine = maps[i].reshape(2, 3) * (*query_extent, 1) / extents[i][:, None]
        fits[int(slots[i])] = Fit(float(evidence[i]), here[kept], there[kept], affine)
    return fits


@kernel
def _fit_all(
    pairs: np.ndarray, bounds: np.ndarray, maps: np.ndarray, evidence: np.ndarray, inlier: np.ndarray, taken: np.ndarray
) -> None:
    """A row of `pairs` is x, y, u, v, the match's own similarity as a complex number, its query direction,
    and its worth. Each picture's rows come best first."""
    for i in range(4096):
        taken[0, i] = taken[1, i] = -1
    trial = np.empty(6)
    attempt = 0
    for picture in range(len(maps)):
        own, marks = (pairs[bounds[picture] : bounds[picture + 1]], inlier[bounds[picture] : bounds[picture + 1]])
        if len(own) < 3:
            continue
        best, anchor = 0.0, 0
        for step in range(_PROPOSALS + 4):
            proposing = step < _PROPOSALS
            if proposing and step >= len(own):
                continue
            if step <= _PROPOSALS:  # the first refinement starts from the best proposal
                start = own[step if proposing else anchor]
                trial[0], trial[1], trial[3], trial[4] = start[4], -start[5], start[5], start[4]
                trial[2] = start[2] - trial[0] * start[0] - trial[1] * start[1]
                trial[5] = start[3] - trial[3] * start[0] - trial[4] * start[1]
                slack = 0.25
            else:
                _refit(own, marks, trial)
                slack = 0.08 if step == _PROPOSALS + 1 else 0.0
            attempt += 1
            support = _agreement(own, trial, own[step if proposing else anchor], slack, marks, taken, attempt)
            if proposing and support > best:
                best, anchor = support, step
            if not proposing and support == 0:
                break
            evidence[picture] = support if step == _PROPOSALS + 3 else 0
        for i in range(6):
            maps[picture, i] = trial[i]


@helper
def _agreement(
    pairs: np.ndarray,
    m: np.ndarray,
    anchor: np.ndarray,
    slack: float,
    marks: np.ndarray,
    taken: np.ndarray,
    attempt: int,
) -> float:
    """Mark the matches that fit the map, one for each spot in either picture, and add up their worth."""
    area = m[0] * m[4] - m[1] * m[3]
    if area * 4 < m[0] ** 2 + m[1] ** 2 + m[3] ** 2 + m[4] ** 2:  # folded over, or squashed nearly flat
        return 0.0
    zoom = math.sqrt(area)
    reach = 0.003 + 0.022 * (zoom if zoom < 1 else 1.0)
    total = 0.0
    for i in range(len(pairs)):
        x, y, u, v = pairs[i, 0], pairs[i, 1], pairs[i, 2], pairs[i, 3]
        marks[i] = False
        miss = (m[0] * x + m[1] * y + m[2] - u) ** 2 + (m[3] * x + m[4] * y + m[5] - v) ** 2
        if miss > reach**2 + slack**2 * ((u - anchor[2]) ** 2 + (v - anchor[3]) ** 2):
            continue
        # The keypoint's direction is a gradient's, which the map's cofactors carry over.
        real, imaginary, cos, sin = pairs[i, 4], pairs[i, 5], pairs[i, 6], pairs[i, 7]
        mapped_x, mapped_y = m[4] * cos - m[3] * sin, m[0] * sin - m[1] * cos
        own_x, own_y = real * cos - imaginary * sin, imaginary * cos + real * sin
        own_area = real**2 + imaginary**2
        if own_area > 2.2 * area or area > 2.2 * own_area:
            continue
        if mapped_x * own_x + mapped_y * own_y < 0.92 * math.sqrt((mapped_x**2 + mapped_y**2) * own_area):
            continue
        here = (int(x * 64) * 67 + int(y * 64)) & 4095
        there = (int(u * 128) * 131 + int(v * 128)) & 4095
        if taken[0, here] != attempt and taken[1, there] != attempt:
            taken[0, here] = taken[1, there] = attempt
            marks[i] = True
            total += pairs[i, 8]
    return total


@helper
def _refit(pairs: np.ndarray, marks: np.ndarray, m: np.ndarray) -> None:
    """Least squares on the marked positions, pulled towards the matches' own similarities where they are few."""
    n = sx = sy = su = sv = xx = xy = yy = xu = yu = xv = yv = real = imaginary = 0.0
    for i in range(len(pairs)):
        if marks[i]:
            x, y, u, v = pairs[i, 0], pairs[i, 1], pairs[i, 2], pairs[i, 3]
            n, sx, sy, su, sv = n + 1, sx + x, sy + y, su + u, sv + v
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xu, yu, xv, yv = xu + x * u, yu + y * u, xv + x * v, yv + y * v
            real, imaginary = real + pairs[i, 4], imaginary + pairs[i, 5]
    pull = 0.003
    xx, xy, yy = xx - sx * sx / n + pull, xy - sx * sy / n, yy - sy * sy / n + pull
    xu, yu = xu - (sx * su - pull * real) / n, yu - (sy * su + pull * imaginary) / n
    xv, yv = xv - (sx * sv - pull * imaginary) / n, yv - (sy * sv - pull * real) / n
    determinant = xx * yy - xy * xy
    m[0], m[1] = (xu * yy - yu * xy) / determinant, (yu * xx - xu * xy) / determinant
    m[3], m[4] = (xv * yy - yv * xy) / determinant, (yv * xx - xv * xy) / determinant
    m[2], m[5] = (su - m[0] * sx - m[1] * sy) / n, (sv - m[3] * sx - m[4] * sy) / n
