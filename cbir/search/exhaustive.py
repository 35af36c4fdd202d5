"""Match every stored feature of a few pictures against every feature of the query.

The inverted file misses a match whose two descriptors fall in different words, as most do at a steep angle or in
other light. Comparing the query's own descriptors with the decoded stored ones finds those too.
"""

from collections.abc import Mapping

import faiss
import numpy as np

from cbir.describe.vocabulary import Vocabulary
from cbir.search.verification import Pairs
from cbir.search.votes import USUAL_FEATURES
from cbir.store.segment import one_faiss_thread

_KEPT, _NEIGHBOURS = 2, 3  # of each stored feature: the last only tells how ambiguous the others are
_CHANCE_COSINE, _SURE_COSINE = 0.5, 0.8
_FULL_WORTH = 2.2  # less than a signature's, as so many comparisons give more chance inliers
_TEMPERATURE = 0.04  # a rival whose cosine is lower by this much counts 1/e as much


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
    with one_faiss_thread():
        # In parts, as FAISS would set aside 16 MB for the whole.
        found = [
            faiss.knn(part, query, min(_NEIGHBOURS, len(query)), faiss.METRIC_INNER_PRODUCT)
            for part in np.array_split(stored, len(stored) // USUAL_FEATURES + 1)
        ]
    cosines, numbers = map(np.concatenate, zip(*found, strict=True))
    return cosines, numbers


def _unit(points: np.ndarray) -> np.ndarray:
    points = points.astype(np.float32, copy=False)
    return points / np.sqrt(np.einsum("ij,ij->i", points, points) + 1)[:, None]
