"""Look a query's features up, at a cost that is bounded however large or repetitive the collection is."""

from dataclasses import replace

import numpy as np

from cbir.describe.query import WORDS_A_FEATURE, QueryFeatures
from cbir.store.snapshot import NO_WORD, Hits, Snapshot

_RADIUS = 23
"""In bits, of a signature's 64."""
# In a small collection with few features a picture, most pictures would get no vote at all. So it is searched with
# all of the query's words, and further around them.
_SPARSE_MEAN, _SPARSE_FEATURES, _SPARSE_RADIUS = 200, 1_000_000, 26
_HITS_A_FEATURE = 300  # about twice what a photo gets in the largest collection that is searched whole
_FEWEST_HITS = 100_000

_LARGE_RADIUS = 20  # among so many features, only a close match stands out from chance
# A query reads this many postings, times the root of the number of pictures. With fewer, weak matches are missed.
_POSTINGS, _FEWEST_POSTINGS = 3000, 100_000
# How much less often a lookup finds a true match: a feature's later words, later features, and rarer words.
_LATER_WORD_POWER, _FEATURES_A_HALVING, _RARER_WORD_POWER = 1.5, 150, 0.5
_MOST_HALVINGS = 5


def budgeted_search(features: QueryFeatures, snapshot: Snapshot, effort: float = 1) -> Hits:
    """In a large collection, only the words that say the most for their cost are looked up.

    `effort` multiplies what that may cost.
    """
    most_hits = max(_HITS_A_FEATURE * len(features), _FEWEST_HITS)
    total, words = snapshot.total_features, features.words.copy()
    if snapshot.mean_features <= _SPARSE_MEAN and total <= _SPARSE_FEATURES and not snapshot.is_large:
        return snapshot.search(words, features.signatures, _SPARSE_RADIUS, most_hits)
    words[:, WORDS_A_FEATURE:] = NO_WORD
    if not snapshot.is_large:
        return snapshot.search(words, features.signatures, _RADIUS, most_hits)
    usual = words[:, :WORDS_A_FEATURE]
    usual[:] = _best_words(
        usual, snapshot.list_lengths, max(effort * _POSTINGS * len(snapshot) ** 0.5, _FEWEST_POSTINGS)
    )
    return replace(snapshot.search(words, features.signatures, _LARGE_RADIUS, most_hits), is_complete=False)


def _best_words(words: np.ndarray, list_lengths: np.ndarray, most_postings: float) -> np.ndarray:
    """Those that find the most true matches for each posting that they read."""
    lengths, (features, choices) = list_lengths[words], words.shape
    costs = lengths ** (1 - _RARER_WORD_POWER) * np.arange(1, choices + 1) ** _LATER_WORD_POWER
    costs *= np.exp2(np.minimum(np.arange(features) / _FEATURES_A_HALVING, _MOST_HALVINGS))[:, None]
    order = np.argsort(costs.ravel(), kind="stable")
    chosen = words.copy()
    chosen.ravel()[order[lengths.ravel()[order].cumsum() > most_postings]] = NO_WORD
    return chosen
