"""Join the votes of local features with the similarity of global descriptors."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cbir.core.records import GlobalDescriptors
from cbir.describe.descriptors import DESCRIPTORS
from cbir.describe.kernels import kernel
from cbir.search.votes import FEWEST_FEATURES, USUAL_FEATURES, Matches

if TYPE_CHECKING:  # `precompile` imports this module, and has to stay small
    from cbir.store.snapshot import Snapshot

_STRAYS, _STRAY_WEIGHT = 2, 0.2  # so many chance matches mean nothing; among more rivals each weighs less still
_EXPANSION_WEIGHT = 0.5


def global_similarity(query: GlobalDescriptors, snapshot: Snapshot, slots: np.ndarray | None = None) -> np.ndarray:
    """By colour and texture. A factor for each slot: 1 for the same picture, falling steeply to 0."""
    similarity = np.ones(len(snapshot if slots is None else slots), np.float32)
    for name in filter(DESCRIPTORS.__contains__, query):
        similarity *= DESCRIPTORS[name].similarity(cosines_with(query[name], name, snapshot, slots))
    return similarity


def fuse(votes: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    """`votes` are over chance. Where a picture has no more than that, its global similarity alone ranks it."""
    return (votes * similarity).astype(np.float64)


def votes_over_chance(matches: Matches, snapshot: Snapshot, votes: np.ndarray | None = None) -> np.ndarray:
    """Each slot's votes, or just these, as a multiple of chance, from 1 up."""
    return (matches.votes if votes is None else votes) / _chance_votes(matches, snapshot) + 1


def _chance_votes(matches: Matches, snapshot: Snapshot) -> float:
    """What a wrong picture gets. The matches may be of only those slots that have a hit."""
    features = min(max(snapshot.mean_features, FEWEST_FEATURES), USUAL_FEATURES) * max(matches.query_features, 1)
    stray = min(_STRAY_WEIGHT, _median(matches.weight, len(matches.weight)) or 1.0) / math.sqrt(features)
    return _median(matches.votes[matches.votes > 0], snapshot.live_count) + _STRAYS * stray


def blend(own: np.ndarray, expansions: Sequence[np.ndarray]) -> np.ndarray:
    """The query's fused scores with those of its expansions. Roots are added, so that no one score rules."""
    if not expansions:
        return own
    return (np.sqrt(own) + _EXPANSION_WEIGHT * np.mean(np.sqrt(expansions), axis=0)) ** 2


def cosines_with(query: np.ndarray, name: str, snapshot: Snapshot, slots: np.ndarray | None = None) -> np.ndarray:
    """Of a vector with the global descriptor of that name of each of these slots or, by default, of all."""
    if slots is not None:
        return cosines(query, snapshot.descriptors_at(name, slots))
    return np.concatenate([cosines(query, stored) for stored in snapshot.descriptors(name)])


def cosines(query: np.ndarray, stored: np.ndarray) -> np.ndarray:
    """Of one vector of signed bytes with each row of many. The rows may lie apart in memory."""
    out = np.empty(len(stored), np.float32)
    if len(stored):
        # Numba vectorises only what it knows to be contiguous, so the kernel is given the whole span of memory.
        stride = stored.strides[0]
        span = as_strided(stored, ((len(stored) - 1) * stride + len(query),), (1,), writeable=False)
        _cosines(query.copy(), span, stride, out)
    return out


def _median(positive: np.ndarray, count: int) -> float:
    """Of `count` values, of which all but these are zero."""
    place = count // 2 - (count - len(positive))
    return float(np.partition(positive, place)[place]) if 0 <= place < len(positive) else 0.0


@kernel
def _cosines(query: np.ndarray, span: np.ndarray, stride: int, out: np.ndarray) -> None:
    query_length = 0
    for i in range(len(query)):
        query_length += query[i] * query[i]
    for row in range(len(out)):
        stored = span[row * stride :]
        product = length = np.int32(0)
        for i in range(len(query)):
            product = np.int32(product + query[i] * stored[i])
            length = np.int32(length + stored[i] * stored[i])
        out[row] = product / math.sqrt(length * query_length + 1)
