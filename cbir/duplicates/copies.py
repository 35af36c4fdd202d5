"""Tell a copy of a picture from another photo of the same thing.

A verified match allows any change of viewpoint. A copy allows only what an editor does: one exact similarity
that holds all over the picture, and a frame that was cut from the other's, or turned about its centre.

Points are complex numbers, so a similarity is `turn * point + shift`. Tolerances are in units of one pixel of
the coarser of the two pictures as they were indexed.
"""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from cbir.core.geometry import unpack_geometry
from cbir.core.records import Record
from cbir.core.settings import PICTURE_SIZE
from cbir.search.fusion import global_similarity
from cbir.search.verification import Fit
from cbir.store.snapshot import Snapshot

FULL_CAP = 512
"""Under a lower cap two copies keep few of the same features, so fewer pairs have to do."""

_LEAST_SHARE = 0.1  # of the outer frame; anything smaller is more likely a logo than a crop
_WHOLE_SHARE = 0.95
_FRAME_TOLERANCE = 2.5
_FEWEST_PAIRS, _ENOUGH_PAIRS = 5, 20
_LEAST_SPREAD, _LEAST_LIKENESS = 0.08, 0.05
_LEAST_COVERAGE = 0.72
_MOST_WARP = 7.0
_OWN_SHARE = 0.1
# The easier a framing is to hit with a second photo, the closer the fit must be. Zooming in looks like an enlarged
# crop, and hands tilt a camera. For each framing: the most error if it is level or centred, and if it is not.
_MOST_ERROR = {"same frame": (2.6, 2.6), "same scale": (2.2, 1.5), "reduced": (1.8, 0.85), "enlarged": (1.1, 0.0)}


@dataclass(frozen=True)
class Link:
    """Two pictures are copies, and the outer one's frame holds the inner one's."""

    first_is_outer: bool
    is_whole: bool
    """Whether the inner picture shows all of the scene."""
    scene_share: float = 1.0
    """How much of the outer frame is scene, and not padding."""


@dataclass(frozen=True, eq=False)
class _Layout:
    """A picture's features and frame, on some plane."""

    points: np.ndarray
    scales: np.ndarray
    directions: np.ndarray
    words: np.ndarray
    corners: np.ndarray
    pixels: int

    @classmethod
    def of(cls, record: Record, size: tuple[int, int]) -> "_Layout":
        xy, scales, angles = unpack_geometry(record.features["geometry"], *size)
        corners = np.array([0, size[0], complex(*size), 1j * size[1]])
        return cls(xy @ (1, 1j), scales, np.exp(1j * angles), record.features["word"], corners, math.prod(record.size))

    def moved(self, turn: complex, shift: complex) -> "_Layout":
        return replace(
            self,
            points=turn * self.points + shift,
            scales=abs(turn) * self.scales,
            directions=turn / abs(turn) * self.directions,
            corners=turn * self.corners + shift,
        )

    @property
    def sides(self) -> np.ndarray:
        return np.roll(self.corners, -1) - self.corners

    @property
    def area(self) -> float:
        return float(abs(self.sides[0] * self.sides[1]))

    @functools.cached_property
    def tree(self) -> KDTree:
        return KDTree(_xy(self.points))

    def beyond(self, points: np.ndarray) -> np.ndarray:
        """Points × 4: how far each lies outside each side of the frame; negative inside."""
        sides = self.sides
        return -((points[:, None] - self.corners) * sides.conj()).imag / abs(sides)


@dataclass(frozen=True, eq=False)
class _Overlay:
    """Two pictures laid on one another, with the rows of their paired features."""

    outer: _Layout
    inner: _Layout
    in_outer: np.ndarray
    in_inner: np.ndarray

    @property
    def share(self) -> float:
        return self.inner.area / self.outer.area

    @property
    def sharpness(self) -> float:
        """The inner picture's pixels to each of the outer one's."""
        return self.inner.pixels / self.outer.pixels / self.share

    @property
    def is_inside(self) -> bool:
        return bool(self.outer.beyond(self.inner.corners).max() < _FRAME_TOLERANCE)

    @property
    def is_centred(self) -> bool:
        return bool(abs(self.outer.corners.mean() - self.inner.corners.mean()) < 0.7)

    @functools.cached_property
    def is_level(self) -> bool:
        """Whether the frames differ by whole quarter turns, as far as the pairs can tell. No hand is that steady."""
        here, there = self.inner.points[self.in_inner], self.outer.points[self.in_outer]
        drift = abs(np.angle((self.inner.sides[0] / self.outer.sides[0]) ** 4)) / 4 * there.std()
        return bool(drift < 4 * (np.median(abs(there - here)) + 0.1) / math.sqrt(len(there)))

    @property
    def framing(self) -> str:
        if self.is_inside and self.share > 0.985:
            return "same frame"
        if abs(self.sharpness - 1) < 0.005:
            return "same scale"
        # One camera gives both photos the same size, so a much smaller outer picture has been reduced as well.
        return "reduced" if self.sharpness < 1 or self.outer.pixels < self.inner.pixels / 3 else "enlarged"


def link_copies(first: Record, second: Record, fit: Fit, cap: int) -> Link | None:
    """How the two are copies, or None. `fit` maps the first into the second, and `cap` is their index's."""
    if not (aligned := _aligned(first, second, fit)):
        return None
    ours, theirs, mine, other = aligned
    first_is_outer = ours.area > theirs.area
    overlay = _Overlay(ours, theirs, mine, other) if first_is_outer else _Overlay(theirs, ours, other, mine)
    if not _is_an_edit(overlay, _ENOUGH_PAIRS * min(1, (cap or FULL_CAP) / FULL_CAP)):
        return None
    if _share_a_template(first, second, mine, other, cap):
        return None
    # Few pairs, or pairs in one spot, may be a watermark that two plain pictures share.
    spread = np.ptp(np.quantile(_xy(theirs.points[other]), [0.15, 0.85], axis=0), axis=0).prod() / overlay.inner.area
    is_slight = len(mine) < 1.5 * _ENOUGH_PAIRS or spread < _LEAST_SPREAD
    is_turned = abs(np.angle(ours.sides[0])) > 0.02  # then appearance says little, and a watermark would not match
    alike = global_similarity(first.descriptors, Snapshot.of([second], 2**16))[0]
    if is_slight and not is_turned and alike < _LEAST_LIKENESS * overlay.share**2:
        return None
    return _link(overlay, first_is_outer)


def _share_a_template(first: Record, second: Record, mine: np.ndarray, other: np.ndarray, cap: int) -> bool:
    """Two forms or charts: pixel for pixel the same in part, while each has something that the other lacks.

    A watermark only adds. It can be told only of pictures that kept all their features.
    """
    counts = len(first.features), len(second.features)
    if max(counts) >= (cap or math.inf) or any(record.ranks[-1] >= len(record.ranks) for record in (first, second)):
        return False
    is_exact = np.mean(first.features["signature"][mine] == second.features["signature"][other]) > 0.5
    return bool(is_exact and len(mine) < (1 - _OWN_SHARE) * min(counts))


def _aligned(first: Record, second: Record, fit: Fit) -> tuple[_Layout, _Layout, np.ndarray, np.ndarray] | None:
    """Both pictures on one plane, and the rows of their pairs."""
    # Frame to frame, a resize may have changed the proportions.
    size = second.size if np.abs(fit.affine - np.eye(2, 3)).max() < 0.01 else first.size
    here, there = (fit.query_points * size) @ (1, 1j), (fit.picture_points * second.size) @ (1, 1j)
    turn, shift = _similarity(here, there, np.full(len(here), max(second.size) / PICTURE_SIZE))
    if not _LEAST_SHARE < abs(turn) ** 2 * math.prod(size) / math.prod(second.size) < 1 / _LEAST_SHARE:
        return None
    unit = max(*second.size, abs(turn) * max(size)) / PICTURE_SIZE
    ours = _Layout.of(first, size).moved(turn / unit, shift / unit)
    theirs = _Layout.of(second, second.size).moved(1 / unit, 0)
    for _ in range(2):  # rounding to a word loses many true matches; with the map known, position finds them
        mine, other = _pairs(ours, theirs, same_word_reach=0)
        if len(mine) < _FEWEST_PAIRS:
            return None
        ours = ours.moved(*_similarity(ours.points[mine], theirs.points[other], _noise(theirs.scales[other])))
    return ours, theirs, mine, other


def _is_an_edit(overlay: _Overlay, enough: float) -> bool:
    outer, inner, framing = overlay.outer, overlay.inner, overlay.framing
    if not (overlay.is_inside or (overlay.is_centred and not overlay.is_level)):
        return False
    # Half as many pairs do where the frames agree, or where there are hardly any features to pair.
    is_easy = framing == "same frame" or len(overlay.in_inner) >= len(inner.points) / 4
    if len(overlay.in_inner) < enough / (2 if is_easy else 1):
        return False
    error, warp = _misfit(inner, outer)
    return (
        error < _MOST_ERROR[framing][not (overlay.is_level or overlay.is_centred)]
        and warp < _MOST_WARP * (2 if framing == "same frame" else 1)
        and _coverage(inner, overlay.in_inner, outer) > _LEAST_COVERAGE
        and _coverage(outer, overlay.in_outer, inner) > _LEAST_COVERAGE
    )


def _link(overlay: _Overlay, first_is_outer: bool) -> Link:
    outer, inner = overlay.outer, overlay.inner
    if overlay.share > _WHOLE_SHARE:
        # Turned within its frame, a picture loses its corners, and gains only blank ones.
        lost = _features_outside(outer, inner) - _features_outside(inner, outer)
        return Link(first_is_outer == (lost >= 0), is_whole=overlay.is_inside or lost == 0)
    # A blank margin is padding if the inner picture was turned to fit it, or is far sharper. Otherwise it is sky.
    is_boxed = not overlay.is_level and outer.beyond(inner.corners).max(axis=0).min() > -_FRAME_TOLERANCE
    if (is_boxed or overlay.sharpness > 4) and _features_outside(outer, inner) <= 0.02 * len(outer.points):
        return Link(first_is_outer, is_whole=True, scene_share=overlay.share)
    return Link(first_is_outer, is_whole=False)


def _xy(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])


def _noise(scales: np.ndarray) -> np.ndarray:
    """About how far a keypoint of this scale moves between copies."""
    return 0.4 + 0.12 * scales


def _robust_fit(terms: np.ndarray, target: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least squares that discounts outliers: the coefficients, and each row's error in units of its noise."""
    weights = 1 / noise**2
    for _ in range(5):
        weighted = terms.conj().T * weights
        coefficients = np.linalg.solve(weighted @ terms + 1e-9 * np.eye(terms.shape[1]), weighted @ target)
        errors = abs(target - terms @ coefficients) / noise
        weights = 1 / (noise**2 * (1 + errors**2 / _tolerance(errors)))
    return coefficients, errors


def _tolerance(errors: np.ndarray) -> float:
    return float(2 * np.partition(errors, len(errors) // 2)[len(errors) // 2] ** 2 + 0.5)


def _similarity(here: np.ndarray, there: np.ndarray, noise: np.ndarray) -> tuple[complex, complex]:
    turn, shift = _robust_fit(np.column_stack([here, np.ones(len(here))]), there, noise)[0]
    return turn, shift


def _pairs(ours: _Layout, theirs: _Layout, same_word_reach: float) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the features that agree in position, scale and direction."""
    distances, near = theirs.tree.query(_xy(ours.points), 4, distance_upper_bound=16)
    near = near.clip(max=len(theirs.points) - 1)  # past the end where there is no neighbour
    scales = theirs.scales[near]
    reach = np.maximum(2.5 + scales / 2, same_word_reach * (ours.words[:, None] == theirs.words[near]))
    agree = (distances < reach) & (abs(np.log2(scales / ours.scales[:, None])) < 0.3)
    agree &= (theirs.directions[near] * ours.directions[:, None].conj()).real > 0.94
    rows = np.flatnonzero(agree.any(axis=1))
    return rows, near[rows, agree[rows].argmax(axis=1)]


def _misfit(ours: _Layout, theirs: _Layout) -> tuple[float, float]:
    """The similarity's typical error, and how much better a warp fits: the mark of perspective, depth or a lens."""
    mine, other = _pairs(ours, theirs, same_word_reach=14)
    if len(mine) < _FEWEST_PAIRS:
        return math.inf, math.inf
    z, offsets = (ours.points[mine] - ours.points[mine].mean()) / PICTURE_SIZE, theirs.points[other] - ours.points[mine]
    terms, noise = np.column_stack([np.ones(len(z)), z, z.conj(), z * z, z * z.conj()]), _noise(theirs.scales[other])
    rigid, warped = (_robust_fit(terms[:, :count], offsets, noise)[1] for count in (2, 5))
    tolerance = _tolerance(warped)
    return float(np.median(rigid)), float(np.log((tolerance + rigid**2) / (tolerance + warped**2)).sum())


def _coverage(layout: _Layout, paired: np.ndarray, other: _Layout) -> float:
    """The share of the features in the overlap that lie near a paired one.

    Each picture keeps its own random sample of features, so only some can be paired. Each pair claims three times
    its share of neighbours, which covers 95% if the pairs are spread evenly, and little if they huddle.
    """
    points = layout.points[other.beyond(layout.points).max(axis=1) < 0]
    if len(points) < _FEWEST_PAIRS:
        return 0.0
    _, claimed = KDTree(_xy(points)).query(_xy(layout.points[paired]), math.ceil(3 * len(points) / len(paired)))
    return len(np.unique(claimed)) / len(points)


def _features_outside(layout: _Layout, frame: _Layout) -> int:
    """A frame's edge against padding gives features too, but only close to it."""
    return int((frame.beyond(layout.points).max(axis=1) > 2 + 3 * layout.scales).sum())
