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
_POSTINGS_A_LOOKUP, _FEWEST_POSTINGS = 300, 250_000
_LATER_WORD_POWER = 1.5  # a feature's second and later words match less often


def budgeted_search(features: QueryFeatures, snapshot: Snapshot) -> Hits:
    """In a large collection, only the words that say the most for their cost are looked up."""
    most_hits = max(_HITS_A_FEATURE * len(features), _FEWEST_HITS)
    total, words = snapshot.total_features, features.words.copy()
    if snapshot.mean_features <= _SPARSE_MEAN and total <= _SPARSE_FEATURES and not snapshot.is_large:
        return snapshot.search(words, features.signatures, _SPARSE_RADIUS, most_hits)
    words[:, WORDS_A_FEATURE:] = NO_WORD
    if not snapshot.is_large:
        return snapshot.search(words, features.signatures, _RADIUS, most_hits)
    usual = words[:, :WORDS_A_FEATURE]
    usual[:] = _rarest_words(usual, snapshot.list_lengths, max(_POSTINGS_A_LOOKUP * usual.size, _FEWEST_POSTINGS))
    return replace(snapshot.search(words, features.signatures, _LARGE_RADIUS, most_hits), is_complete=False)


def _rarest_words(words: np.ndarray, list_lengths: np.ndarray, most_postings: int) -> np.ndarray:
    """A long list is a common word, which costs much and says little."""
    lengths = list_lengths[words]
    costs = lengths * np.arange(1, words.shape[1] + 1) ** _LATER_WORD_POWER
    order = np.argsort(costs.ravel(), kind="stable")
    chosen = words.copy()
    chosen.ravel()[order[lengths.ravel()[order].cumsum() > most_postings]] = NO_WORD
    return chosen
