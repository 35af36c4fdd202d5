"""Contextual saliency: Parikh, Zitnick and Chen, ECCV 2008. A patch is salient if it predicts the picture's others.

An event is a word, or a word at one of 9 places. p(b|a) is the share of the sample's pictures with event a that also
have event b. That table is never built: with X for which pictures have which events, it is X Xᵀ over X's row sums.
"""

from collections.abc import Sequence

import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.saliency.base import Candidates, Learning, Measure

_EVENTS_A_PASS = 1000

f32 = np.float32


def place_shares(candidates: Candidates, side: int) -> np.ndarray:
    """β, patches × places: a mixture of side × side Gaussians, whose σ is half the distance between them."""
    position = candidates.keypoints.xy * np.divide(side, candidates.pixels.shape[1::-1], dtype=f32)
    bells = np.exp(-2 * (position.T[:, None] - np.arange(0.5, side, dtype=f32)[:, None]) ** 2)
    across, down = bells / bells.sum(axis=1, keepdims=True)
    return (down[:, None] * across).reshape(side**2, -1).T


def presence_of(events: np.ndarray, statistics: Arrays) -> np.ndarray:
    """These rows of X: events × pictures, as 0 or 1."""
    return np.unpackbits(statistics["presence"][events], axis=1).astype(f32)


def _predictiveness(histogram: np.ndarray, statistics: Arrays) -> np.ndarray:
    """For each event a, the sum over b of p(b|a) × histogram[b]: δ in equation 4, Ψ in equation 7."""
    passes = np.array_split(np.arange(len(histogram)), len(histogram) // _EVENTS_A_PASS + 1)
    picture_weights = sum(histogram[events] @ presence_of(events, statistics) for events in passes)
    totals = np.concatenate([presence_of(events, statistics) @ picture_weights for events in passes])
    return totals / np.bitwise_count(statistics["presence"]).sum(axis=1, dtype=f32).clip(1)


def _pack_presence(seen: np.ndarray, labels: Sequence[str]) -> Arrays:
    return {"presence": np.packbits(seen.T, axis=1)}


def contextual_measure(side: int) -> Measure:
    """Equation 7 over side × side places. With one place, that is equation 4."""

    def score(candidates: Candidates) -> np.ndarray:
        assignment, places = candidates.assignment, place_shares(candidates, side)
        histogram = assignment.pool(places) / len(candidates)
        table = _predictiveness(histogram.ravel(), candidates.statistics).reshape(histogram.shape)
        return np.einsum("iu,iu->i", assignment.spread(table), places)

    def events(candidates: Candidates) -> np.ndarray:
        return candidates.assignment.words * side**2 + place_shares(candidates, side).argmax(axis=1)

    return Measure(score, Learning(events, side**2, _pack_presence))


OCCURRENCE, LOCATION = contextual_measure(1), contextual_measure(3)
