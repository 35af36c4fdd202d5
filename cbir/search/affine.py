"""Fit one affine map to each picture's matches.

A match has a position, a scale and an angle, so one alone proposes a similarity (Philbin et al., CVPR 2007).
The best proposal is then refined. There is no random sampling: the answer is repeatable.

Lengths are in units of the root of each picture's area. A map is six numbers: the rows of a 2 × 3 matrix.
"""

import math

import numpy as np

from cbir.describe.kernels import helper, kernel

# The columns of a match: its position in the query and in the picture, its own similarity as a complex number,
# its direction in the query, and its worth.
X, Y, U, V, REAL, IMAGINARY, COS, SIN, WORTH = range(9)

_PROPOSALS = 12
_REFITS = 3
# A map is less sure far from the match that proposed it: the error allowed there grows by this much a unit.
_PROPOSAL_SLACK, _FIRST_REFIT_SLACK = 0.25, 0.08
_LEAST_REACH, _REACH = 0.003, 0.022
_MOST_SQUASH = 4  # the map's squared size over its area, which is 2 for a similarity
_MOST_AREA_RATIO = 2.2  # between a match's own zoom and the map's
_LEAST_COSINE = 0.92  # between their directions: about 23°
_SIMILARITY_PULL = 0.003

# One spot counts once. Spots are cells of a grid, hashed by a prime row length into a table.
_SPOTS = 4096
_QUERY_CELLS, _QUERY_ROW = 64, 67
_PICTURE_CELLS, _PICTURE_ROW = 128, 131


def fit_maps(pairs: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Picture i has the rows bounds[i] to bounds[i + 1], best first.

    Returns each picture's map, the total worth of its inliers, and whether each row is one.
    """
    maps, support, inlier = np.zeros((len(bounds) - 1, 6)), np.zeros(len(bounds) - 1), np.zeros(len(pairs), bool)
    _fit_all(pairs, bounds, maps, support, inlier, np.full((2, _SPOTS), -1))
    return maps, support, inlier


@kernel
def _fit_all(
    pairs: np.ndarray, bounds: np.ndarray, maps: np.ndarray, support: np.ndarray, inlier: np.ndarray, taken: np.ndarray
) -> None:
    attempt = 0
    for picture in range(len(maps)):
        own, marks = pairs[bounds[picture] : bounds[picture + 1]], inlier[bounds[picture] : bounds[picture + 1]]
        if len(own) < 3:
            continue
        affine, best, anchor = maps[picture], 0.0, 0
        proposals = _PROPOSALS if len(own) > _PROPOSALS else len(own)
        # The proposals, the best of them again, and the refits share one loop, so `_agreement` is compiled once.
        for step in range(proposals + 1 + _REFITS):
            match = own[step if step < proposals else anchor]
            if step <= proposals:
                _propose(match, affine)
                slack = _PROPOSAL_SLACK
            else:
                _refit(own, marks, affine)
                slack = _FIRST_REFIT_SLACK if step == proposals + 1 else 0.0
            attempt += 1
            support[picture] = _agreement(own, affine, match, slack, marks, taken, attempt)
            if step < proposals and support[picture] > best:
                best, anchor = support[picture], step
            if step >= proposals and support[picture] == 0:
                break


@helper
def _propose(match: np.ndarray, m: np.ndarray) -> None:
    m[0], m[1], m[3], m[4] = match[REAL], -match[IMAGINARY], match[IMAGINARY], match[REAL]
    m[2] = match[U] - m[0] * match[X] - m[1] * match[Y]
    m[5] = match[V] - m[3] * match[X] - m[4] * match[Y]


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
    if area * _MOST_SQUASH < m[0] ** 2 + m[1] ** 2 + m[3] ** 2 + m[4] ** 2:  # folded over, or squashed nearly flat
        return 0.0
    zoom = math.sqrt(area)
    reach = _LEAST_REACH + _REACH * (zoom if zoom < 1 else 1.0)
    total = 0.0
    for i in range(len(pairs)):
        x, y, u, v = pairs[i, X], pairs[i, Y], pairs[i, U], pairs[i, V]
        marks[i] = False
        miss = (m[0] * x + m[1] * y + m[2] - u) ** 2 + (m[3] * x + m[4] * y + m[5] - v) ** 2
        if miss > reach**2 + slack**2 * ((u - anchor[U]) ** 2 + (v - anchor[V]) ** 2):
            continue
        # The keypoint's direction is a gradient's, which the map's cofactors carry over.
        real, imaginary, cos, sin = pairs[i, REAL], pairs[i, IMAGINARY], pairs[i, COS], pairs[i, SIN]
        mapped_x, mapped_y = m[4] * cos - m[3] * sin, m[0] * sin - m[1] * cos
        own_x, own_y = real * cos - imaginary * sin, imaginary * cos + real * sin
        own_area = real**2 + imaginary**2
        if own_area > _MOST_AREA_RATIO * area or area > _MOST_AREA_RATIO * own_area:
            continue
        if mapped_x * own_x + mapped_y * own_y < _LEAST_COSINE * math.sqrt((mapped_x**2 + mapped_y**2) * own_area):
            continue
        here = (int(x * _QUERY_CELLS) * _QUERY_ROW + int(y * _QUERY_CELLS)) % _SPOTS
        there = (int(u * _PICTURE_CELLS) * _PICTURE_ROW + int(v * _PICTURE_CELLS)) % _SPOTS
        if taken[0, here] != attempt and taken[1, there] != attempt:
            taken[0, here] = taken[1, there] = attempt
            marks[i] = True
            total += pairs[i, WORTH]
    return total


@helper
def _refit(pairs: np.ndarray, marks: np.ndarray, m: np.ndarray) -> None:
    """Least squares on the marked positions, pulled towards the matches' own similarities where they are few."""
    n = sx = sy = su = sv = xx = xy = yy = xu = yu = xv = yv = real = imaginary = 0.0
    for i in range(len(pairs)):
        if marks[i]:
            x, y, u, v = pairs[i, X], pairs[i, Y], pairs[i, U], pairs[i, V]
            n, sx, sy, su, sv = n + 1, sx + x, sy + y, su + u, sv + v
            xx, xy, yy = xx + x * x, xy + x * y, yy + y * y
            xu, yu, xv, yv = xu + x * u, yu + y * u, xv + x * v, yv + y * v
            real, imaginary = real + pairs[i, REAL], imaginary + pairs[i, IMAGINARY]
    pull = _SIMILARITY_PULL
    xx, xy, yy = xx - sx * sx / n + pull, xy - sx * sy / n, yy - sy * sy / n + pull
    xu, yu = xu - (sx * su - pull * real) / n, yu - (sy * su + pull * imaginary) / n
    xv, yv = xv - (sx * sv - pull * imaginary) / n, yv - (sy * sv - pull * real) / n
    determinant = xx * yy - xy * xy
    m[0], m[1] = (xu * yy - yu * xy) / determinant, (yu * xx - xu * xy) / determinant
    m[3], m[4] = (xv * yy - yv * xy) / determinant, (yv * xx - xv * xy) / determinant
    m[2], m[5] = (su - m[0] * sx - m[1] * sy) / n, (sv - m[3] * sx - m[4] * sy) / n
