"""Plain bag of features: the cosine between tf-idf word histograms (Sivic and Zisserman, ICCV 2003)."""

import functools

import numpy as np

from cbir.describe.vocabulary import BITS
from cbir.store.snapshot import Snapshot

_POSTINGS_A_PASS = 2_000_000


def tfidf_cosines(words: np.ndarray, snapshot: Snapshot) -> np.ndarray:
    """The cosine of each slot with the histogram of these words."""
    idf, norms = _weights(snapshot)
    used, counts = np.unique(words, return_counts=True)
    query = counts * idf[used]
    products = np.zeros(len(snapshot))
    for part in _passes(len(used), snapshot):
        word, slot = _postings(used[part], snapshot)
        products += np.bincount(slot, (query * idf[used])[part][word], len(snapshot))
    return products / np.maximum(norms * np.linalg.norm(query), 1e-12)


@functools.lru_cache(maxsize=1)
def _weights(snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Each word's idf and each picture's norm. Both change with the collection, so neither is stored."""
    idf, squares = np.zeros(snapshot.words), np.zeros(len(snapshot))
    for part in _passes(snapshot.words, snapshot):
        word, slot = _postings(part, snapshot)
        # A list is in picture order, so a picture's uses of a word are one run.
        starts = np.flatnonzero(np.diff(word * len(snapshot) + slot, prepend=-1))
        word, slot, uses = word[starts], slot[starts], np.diff(starts, append=len(word))
        # The added picture keeps the weights above zero in a collection of one.
        idf[part] = np.log((snapshot.live.sum() + 1) / np.bincount(word, minlength=len(part)).clip(1))
        squares += np.bincount(slot, (uses * idf[part][word]) ** 2, len(snapshot))
    return idf, np.sqrt(squares)


def _passes(words: int, snapshot: Snapshot) -> list[np.ndarray]:
    """Positions in a list of words, in parts whose postings fit in memory."""
    postings = int(snapshot.feature_counts.sum()) * words // snapshot.words
    return np.array_split(np.arange(words), postings // _POSTINGS_A_PASS + 1)


def _postings(words: np.ndarray, snapshot: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """For every posting of these words: the word's position among them, and the picture's slot."""
    hits = snapshot.search(words[:, None], np.zeros((len(words), 1), np.uint64), radius=BITS)
    return hits.lookup, hits.slot
