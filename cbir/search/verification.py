"""Check that a picture's matches agree on one mapping of the query into it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from cbir.core.geometry import poses, positions
from cbir.search.affine import COS, IMAGINARY, REAL, SIN, WORTH, U, V, X, Y, fit_maps
from cbir.search.votes import FEWEST_FEATURES, USUAL_FEATURES, Matches

if TYPE_CHECKING:  # `precompile` imports this module, and has to stay small
    from cbir.store.snapshot import Snapshot

MIN_INLIERS = 4
_MIN_SUPPORT = 18.0
# Fewer stored features line up less by chance, so they need less support.
_SUPPORT_POWER = 0.2
_WORTH_BY_DISTANCE = np.clip((26 - np.arange(65)) / 4, 0, 4).astype(np.float32)  # full up to 10 bits
_REPEATS = 1.5  # a feature with more matches than this in one picture can fit by chance, so each counts for less
_COVERAGE_CELLS = 6
_MOST_MATCHES = 4000  # for one picture; a repeated pattern gives far more, and the rest are worth the least

# Letters and words recur on every page of a text, and some always line up. So the support, where it covers the
# overlap, must also stand out from the worth of the ambiguous matches, less the few that any photo has.
_SHARE_OF_AMBIGUOUS, _USUAL_AMBIGUOUS = 0.2, 20.0
_OVERLAP_POWER = 0.25  # a crop's ambiguous matches come from the whole page, and its inliers only from its own part
_CONCLUSIVE_SHARE = 0.2  # of the features as inliers: a copy of a repetitive picture, whose every match is ambiguous
_FEWEST_CONCLUSIVE = 8
_AMBIGUOUS_POWER = 0.5  # how the usual worth falls with the number of stored features
# In exhaustive matching every feature finds some rival. Text finds about twice this worth, and a street half.
_MOST_AMBIGUOUS_A_FEATURE = 0.45

_FEWEST_FOR_PERSPECTIVE = 16
_PERSPECTIVE_GAIN, _MOST_FORESHORTENING = 0.7, 3
_RIDGE = 1e-10  # inliers that lie on one line would leave the equations without a solution


@dataclass(frozen=True, eq=False)
class Fit:
    """How well one picture's matches agree. Positions are fractions of each picture's width and height."""

    support: float
    """The inliers' total worth."""
    query_points: np.ndarray
    """Inliers × 2."""
    picture_points: np.ndarray
    affine: np.ndarray
    """2 × 3, from the query to the picture."""
    needed: float
    """The least support that verifies this picture."""
    coverage: float = 0.0
    """Of the query's features that fall within the picture, the share that lie near an inlier.

    It is low where two pictures share only a frame, a watermark or a caption, and 0 without the needed support.
    """
    verified: bool = False

    @property
    def inliers(self) -> int:
        return len(self.query_points)

    @property
    def is_mirrored(self) -> bool:
        return bool(self.affine[0, 0] * self.affine[1, 1] < self.affine[0, 1] * self.affine[1, 0])

    def mirrored(self) -> Fit:
        """This fit of the mirrored query, as a fit of the query itself."""
        flip = np.array([[-1, 0, 1], [0, 1, 0], [0, 0, 1]])
        return replace(self, query_points=self.query_points * (-1, 1) + (1, 0), affine=self.affine @ flip)

    def corners(self) -> np.ndarray:
        """Where the query's corners fall, from its top left round by the top right; 4 × 2."""
        corners = np.array([[[0.0, 0], [1, 0], [1, 1], [0, 1]]])
        flat = cv2.transform(corners, self.affine)[0]
        if self.inliers < _FEWEST_FOR_PERSPECTIVE:
            return flat
        # Perspective extrapolates wildly from noise, so use it only where it clearly fits better.
        homography = _homography(self.query_points, self.picture_points)
        depth = corners[0] @ homography[2, :2] + homography[2, 2]
        points = self.query_points[None]
        flat_error = np.square(cv2.transform(points, self.affine) - self.picture_points).sum()
        error = np.square(cv2.perspectiveTransform(points, homography) - self.picture_points).sum()
        better = error < _PERSPECTIVE_GAIN * flat_error and depth.min() > depth.max() / _MOST_FORESHORTENING
        return cv2.perspectiveTransform(corners, homography)[0] if better else flat


@dataclass(frozen=True, eq=False)
class Pairs:
    """Tentative correspondences between a query's features and those of several pictures, each picture's best first."""

    slots: np.ndarray
    bounds: np.ndarray
    """The picture in slots[i] has the rows bounds[i] to bounds[i + 1]."""
    feature: np.ndarray
    """The query feature's number."""
    geometry: np.ndarray
    """The stored feature's packed geometry."""
    worth: np.ndarray
    """What it adds to the support if it is an inlier and has no rival."""
    share: np.ndarray
    """Low where other features match as well."""
    is_exhaustive: bool = False


def verify(
    matches: Matches,
    slots: np.ndarray,
    query_geometry: np.ndarray,
    query_size: tuple[int, int],
    snapshot: Snapshot,
    places: np.ndarray | None = None,
) -> dict[int, Fit]:
    """The fits of those slots that have one, verified or not. Sparse matches need the slots' `places` in them."""
    if not len(slots):
        return {}
    rows, bounds = _best_rows(matches, slots if places is None else places)
    worth = _WORTH_BY_DISTANCE[matches.distance[rows]]
    pairs = Pairs(slots, bounds, matches.feature[rows], matches.geometry[rows], worth, matches.share[rows])
    return verify_pairs(pairs, query_geometry, query_size, snapshot)


def verify_pairs(
    pairs: Pairs, query_geometry: np.ndarray, query_size: tuple[int, int], snapshot: Snapshot
) -> dict[int, Fit]:
    slots, bounds, feature, counts = pairs.slots, pairs.bounds, pairs.feature, np.diff(pairs.bounds)
    worth = pairs.worth * np.minimum(1, _REPEATS * pairs.share)
    ambiguous = np.bincount(np.repeat(np.arange(len(slots)), counts), worth * (1 - pairs.share), len(slots))
    query_points = positions(query_geometry)
    query_extent = np.array(query_size) / math.sqrt(query_size[0] * query_size[1])
    sizes = snapshot.sizes[slots]
    extents = sizes / np.sqrt(sizes.prod(axis=1, keepdims=True))
    # A repeated pattern gives very many pairs, so what is the query's alone is worked out once for each feature.
    own, pose = np.empty((len(query_points), WORTH + 1)), poses(query_geometry)
    own[:, X : Y + 1] = query_points * query_extent
    own[:, REAL : IMAGINARY + 1].view(complex)[:, 0] = 1 / pose
    own[:, COS : SIN + 1].view(complex)[:, 0] = pose / abs(pose)
    columns, there = own.take(feature, axis=0), positions(pairs.geometry)
    np.multiply(there, np.repeat(extents, counts, axis=0), out=columns[:, U : V + 1])
    columns[:, REAL : IMAGINARY + 1].view(complex)[:, 0] *= poses(pairs.geometry)
    columns[:, WORTH] = worth
    maps, support, inlier = fit_maps(columns, bounds)
    affines = maps.reshape(-1, 2, 3) * (*query_extent, 1) / extents[:, :, None]
    stored = snapshot.feature_counts[slots]
    needed = _MIN_SUPPORT * (stored.clip(FEWEST_FEATURES, USUAL_FEATURES) / USUAL_FEATURES) ** _SUPPORT_POWER
    fits = {}
    for i in np.flatnonzero(support).tolist():
        kept = bounds[i] + inlier[bounds[i] : bounds[i + 1]].nonzero()[0]
        fit = Fit(float(support[i]), query_points[feature[kept]], there[kept], affines[i], float(needed[i]))
        if fit.inliers >= MIN_INLIERS and fit.support >= fit.needed:
            fit = replace(fit, coverage=_coverage(fit, query_points))
            fit = replace(
                fit, verified=_stands_out(fit, ambiguous[i], len(query_points), stored[i], pairs.is_exhaustive)
            )
        fits[int(slots[i])] = fit
    return fits


def _best_rows(matches: Matches, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each slot's matches, the weightiest first, and where each slot's start among them."""
    parts = [np.empty(0, np.int64)]
    for start, end in zip(matches.starts[slots], matches.starts[slots + 1], strict=True):
        parts.append(start + np.argsort(-matches.weight[start:end], kind="stable")[:_MOST_MATCHES])
    return np.concatenate(parts), np.cumsum([len(part) for part in parts])


def _coverage(fit: Fit, query_points: np.ndarray) -> float:
    x, y = fit.affine[:, :2] @ query_points.T + fit.affine[:, 2:]
    cells = _cells(query_points)[(x > 0) & (x < 1) & (y > 0) & (y < 1)]
    has_inlier = np.bincount(_cells(fit.query_points), minlength=_COVERAGE_CELLS**2) > 0
    return np.count_nonzero(has_inlier[cells]) / max(len(cells), 1)


def _stands_out(fit: Fit, ambiguous: float, query_features: int, stored_features: int, is_exhaustive: bool) -> bool:
    """Whether the support is more than the picture's ambiguous matches would give by chance."""
    counted = min(max(stored_features, FEWEST_FEATURES), USUAL_FEATURES)
    if is_exhaustive:
        return bool(ambiguous <= _MOST_AMBIGUOUS_A_FEATURE * counted)
    usual = _USUAL_AMBIGUOUS * (counted / USUAL_FEATURES) ** _AMBIGUOUS_POWER
    if ambiguous <= usual or fit.inliers >= max(
        _CONCLUSIVE_SHARE * min(query_features, stored_features), _FEWEST_CONCLUSIVE
    ):
        return True
    overlap = min(1.0, abs(np.linalg.det(fit.affine[:, :2])))
    needed = _SHARE_OF_AMBIGUOUS * (ambiguous - usual) * overlap**_OVERLAP_POWER
    return bool(fit.support * fit.coverage >= needed)


def _homography(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """By linear least squares. OpenCV's goes on to refine it, at several times the cost and to no visible gain."""
    equations = np.zeros((2, len(source), 8))
    equations[0, :, 0:2] = equations[1, :, 3:5] = source
    equations[0, :, 2] = equations[1, :, 5] = 1
    equations[:, :, 6:] = -target.T[:, :, None] * source
    rows = equations.reshape(-1, 8)
    return np.append(np.linalg.solve(rows.T @ rows + _RIDGE * np.eye(8), target.T.ravel() @ rows), 1).reshape(3, 3)


def _cells(points: np.ndarray) -> np.ndarray:
    return (points * _COVERAGE_CELLS).astype(int) @ (1, _COVERAGE_CELLS)
