"""Other readings of the contextual paper's occurrence measure, to learn whether its gain hides in one of them."""

import functools

import numpy as np

from cbir.describe.saliency import get_measure, salience
from scripts.papers.trials import Trial


def _as_bytes(values):
    return np.rint(255 * values / values.max()).astype(np.uint8)


def _unstretched(candidates, channel):
    """Equation 4 as it is. The product stretches it to span 0 to 1 within a picture."""
    return _as_bytes(get_measure("contextual").score(candidates))


def _sharpened(candidates, channel):
    return _as_bytes((salience(candidates, get_measure("contextual")) / 255) ** 4)


def _from_table(estimate):
    """Equation 4 with another estimate of p(b|a), as a table of a × b."""
    table_of = functools.lru_cache(maxsize=1)(lambda channel: estimate(channel.counts))

    def weights(candidates, channel):
        assignment = candidates.assignment
        values = assignment.spread(table_of(channel) @ assignment.histogram(np.arange(len(candidates))))
        return _as_bytes(values - values.min() + 1e-12)

    return weights


def _pairs(counts):
    """The chance that one patch of a picture is b, given that another is a."""
    together = counts.T @ counts
    return together / together.sum(axis=1, keepdims=True).clip(1e-6)


def _presence_summing_to_one(counts):
    return _pairs((counts >= 0.5).astype(np.float32))


def _lift(counts):
    return _pairs(counts) / (counts.sum(axis=0) / counts.sum()).clip(1e-9)


def _one_a_word(candidates, channel):
    """No context at all: a random patch of each word, then the rest. Sequential sampling also takes one a word."""
    order = np.random.default_rng(0).permutation(len(candidates))
    weights = np.zeros(len(candidates), np.uint8)
    weights[order[np.unique(candidates.assignment.words[order], return_index=True)[1]]] = 255
    return weights


READINGS = [
    Trial("uniform", "uniform"),
    Trial("contextual"),
    Trial("presence, not stretched", weights=_unstretched),
    Trial("presence, to the fourth power", weights=_sharpened),
    Trial("presence, summing to 1 over b", weights=_from_table(_presence_summing_to_one)),
    Trial("pairs of patches", weights=_from_table(_pairs)),
    Trial("pairs of patches, over p(b)", weights=_from_table(_lift)),
    Trial("sequential", sampling="sequential"),
    Trial("one patch a word", weights=_one_a_word),
]
