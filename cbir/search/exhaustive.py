"""Match every stored feature of a few pictures against every feature of the query.

The inverted file misses a match whose two descriptors fall in different words, as most do at a steep angle or in
other light. Comparing the query's own descriptors with the decoded stored ones finds those too.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from cbir.describe.kernels import kernel
from cbir.search.verification import Pairs
from cbir.search.votes import USUAL_FEATURES

if TYPE_CHECKING:  # `precompile` imports this module, and has to stay small
    from cbir.describe.vocabulary import Vocabulary

_KEPT, _NEIGHBOURS = 2, 3  # of each stored feature: the last only tells how ambiguous the others are
_CHANCE_COSINE, _SURE_COSINE = 0.5, 0.8
_FULL_WORTH = 2.2  # less than a signature's, as so many comparisons give more chance inliers
_TEMPERATURE = 0.04  # a rival whose cosine is lower by this much counts 1/e as much
_NUMBER_BITS = 13  # a query's further features are left out
_NUMBER_MASK, _COSINE_STEPS = (1 << _NUMBER_BITS) - 1, 1 << (30 - _NUMBER_BITS)

f32 = np.float32


def match_exhaustively(points: np.ndarray, stored: Mapping[int, np.ndarray], vocabulary: Vocabulary) -> Pairs:
    """`points` are the query's projected descriptors, and `stored` has FEATURE records by slot."""
    parts = [features[:USUAL_FEATURES] for features in stored.values()]
    words, signatures, geometry = (
        np.concatenate([part[f] for part in parts]) for f in ("word", "signature", "geometry")
    )
    cosine, feature = _nearest(_unit(vocabulary.decode(words, signatures)), _unit(points))
    owner = np.repeat(np.arange(len(parts)), [_KEPT * len(part) for part in parts])

    # A match's share is the geometric mean of its shares of both its features' matches.
    odds = np.exp((cosine - 1) / _TEMPERATURE)
    of_stored = (odds / odds.sum(axis=1, keepdims=True))[:, :_KEPT].ravel()
    cosine, feature, odds = (values[:, :_KEPT].ravel() for values in (cosine, feature, odds))
    asker = owner * len(points) + feature
    share = np.sqrt(of_stored * odds / np.bincount(asker, odds)[asker])

    worth = _FULL_WORTH * np.minimum(1, (cosine - _CHANCE_COSINE) / (_SURE_COSINE - _CHANCE_COSINE))
    rows = np.lexsort((-worth * share, owner))
    rows = rows[worth[rows] > 0]
    bounds = np.searchsorted(owner[rows], np.arange(len(parts) + 1))
    return Pairs(
        np.array(list(stored)),
        bounds,
        feature[rows],
        geometry[rows // _KEPT],
        worth[rows],
        share[rows],
        is_exhaustive=True,
    )


def _nearest(stored: np.ndarray, query: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each stored descriptor, its cosines with the nearest of the query's, and their numbers."""
    columns = np.ascontiguousarray(query[: _NUMBER_MASK + 1].T)
    paired = np.resize(stored, (len(stored) + len(stored) % 2, stored.shape[1]))
    shape = len(paired), min(_NEIGHBOURS, len(query))
    cosines, numbers = np.empty(shape, f32), np.empty(shape, np.int64)
    _best_products(paired, columns, cosines, numbers)
    return cosines[: len(stored)], numbers[: len(stored)]


@kernel
def _best_products(rows: np.ndarray, columns: np.ndarray, best: np.ndarray, numbers: np.ndarray) -> None:
    """Two rows by four values at a time, so that each load serves twice. FAISS's `knn` takes twice as long."""
    count = columns.shape[1]
    products, keys = np.empty((2, count), f32), np.empty(count, np.int32)
    upper, lower = products[0], products[1]
    for row in range(0, len(rows), 2):
        for i in range(count):
            upper[i] = lower[i] = 0
        for d in range(0, len(columns), 4):
            a0, a1, a2, a3 = rows[row, d], rows[row, d + 1], rows[row, d + 2], rows[row, d + 3]
            b0, b1, b2, b3 = rows[row + 1, d], rows[row + 1, d + 1], rows[row + 1, d + 2], rows[row + 1, d + 3]
            for i in range(count):
                c0, c1, c2, c3 = columns[d, i], columns[d + 1, i], columns[d + 2, i], columns[d + 3, i]
                upper[i] += a0 * c0 + a1 * c1 + a2 * c2 + a3 * c3
                lower[i] += b0 * c0 + b1 * c1 + b2 * c2 + b3 * c3
        for half in range(2):
            # A key is a cosine above its own number, so a plain maximum, which vectorises, finds both.
            for i in range(count):
                keys[i] = np.int32(products[half, i] * f32(_COSINE_STEPS)) << _NUMBER_BITS | i
            for place in range(best.shape[1]):
                key = keys[0]
                for i in range(count):
                    key = keys[i] if keys[i] > key else key
                number = key & _NUMBER_MASK
                best[row + half, place], numbers[row + half, place] = products[half, number], number
                keys[number] = -(2**31)


def _unit(points: np.ndarray) -> np.ndarray:
    points = points.astype(np.float32, copy=False)
    return points / np.sqrt(np.einsum("ij,ij->i", points, points) + 1)[:, None]
