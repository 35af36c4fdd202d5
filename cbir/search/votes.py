"""Score pictures by their matching signatures.

Hamming weights and burst damping follow Jégou, Douze and Schmid, CVPR 2009; the vote for one rotation and
scale is their weak geometric consistency (ECCV 2008).
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from cbir.core.geometry import ANGLE_SHIFT, ANGLE_STEPS, SCALE_SHIFT, SCALE_STEPS, SCALE_STEPS_AN_OCTAVE
from cbir.describe.kernels import kernel

if TYPE_CHECKING:  # `precompile` imports this module, and has to stay small
    from cbir.describe.query import QueryFeatures
    from cbir.store.snapshot import Hits

_DISTANCE_SIGMA = 16  # bits
_WEIGHT_BY_DISTANCE = np.exp(-((np.arange(65) / _DISTANCE_SIGMA) ** 2)).astype(np.float32)
USUAL_FEATURES = 512  # of a stored picture: the constants of the search were chosen at this many
FEWEST_FEATURES = 16  # a picture with fewer counts as having so many, or one chance match would make it the best
_LEAST_MEAN_SHARE = 0.5  # photos give about 0.9, and pages of text 0.3
_INCONSISTENT_WEIGHT = 0.25  # of every match, whatever its rotation and scale

# Matches are counted in bins an octave and an eighth of a turn wide.
_SCALE_BINS, _ANGLE_BINS = 16, 8
_ANGLE_STEPS_A_BIN = ANGLE_STEPS // _ANGLE_BINS

f32 = np.float32


@dataclass(frozen=True, eq=False)
class Matches:
    """Pairs of a query feature and a stored one, grouped by picture."""

    starts: np.ndarray
    """The matches of the picture in slot s are rows starts[s] to starts[s + 1]."""
    feature: np.ndarray
    """The query feature's number."""
    geometry: np.ndarray
    """The stored feature's packed geometry."""
    distance: np.ndarray
    weight: np.ndarray
    share: np.ndarray
    """Its share of the query feature's matches in that picture: low for a repeated pattern, such as a letter."""
    votes: np.ndarray
    """For each slot."""
    query_features: int
    is_complete: bool
    """False if some of the query was left out, to save time."""

    @property
    def is_repetitive(self) -> bool:
        """Whether a query feature mostly matches several in one picture, as in text or a pattern."""
        return bool(self.share.sum() < _LEAST_MEAN_SHARE * len(self.share))


def cast_votes(hits: Hits, features: QueryFeatures, idf: np.ndarray, feature_counts: np.ndarray) -> Matches:
    count, slots = len(hits.slot), len(feature_counts)
    matches = Matches(
        starts=np.zeros(slots + 2, np.int64),
        feature=np.empty(count, np.int32),
        geometry=np.empty(count, np.uint32),
        distance=np.empty(count, np.uint8),
        weight=np.empty(count, f32),
        share=np.empty(count, f32),
        votes=np.zeros(slots, f32),
        query_features=len(features),
        is_complete=hits.is_complete,
    )
    rarity = idf[features.words.ravel()].astype(f32)
    totals = np.zeros((len(features), 2), f32)  # of each feature's weights: the sum, and the largest
    pairs = matches.starts, matches.feature, matches.geometry
    _group(
        hits.lookup, hits.slot, hits.posting, hits.distance, features.words.shape[1], rarity, _WEIGHT_BY_DISTANCE,
        *pairs, matches.distance, matches.weight, totals,
    )  # fmt: skip
    _tally(*pairs, matches.weight, matches.share, totals, features.geometry, matches.votes)
    matches.votes[:] /= np.sqrt(np.maximum(feature_counts, FEWEST_FEATURES) * max(len(features), 1), dtype=f32)
    return matches


def cast_sparse_votes(
    hits: Hits, features: QueryFeatures, idf: np.ndarray, feature_counts: np.ndarray
) -> tuple[np.ndarray, Matches]:
    """The slots that have a hit, in order, and matches in which their positions stand for them."""
    has_hit = np.zeros(len(feature_counts), bool)
    has_hit[hits.slot] = True
    slots, position = np.flatnonzero(has_hit), np.empty(len(feature_counts), np.int32)
    position[slots] = np.arange(len(slots))
    renumbered = replace(hits, slot=position[hits.slot].astype(np.int64))
    return slots, cast_votes(renumbered, features, idf, feature_counts[slots])


@kernel
def _group(
    lookup: np.ndarray,
    slot: np.ndarray,
    posting: np.ndarray,
    hamming: np.ndarray,
    words_a_feature: int,
    rarity: np.ndarray,
    weight_by_distance: np.ndarray,
    starts: np.ndarray,
    feature: np.ndarray,
    geometry: np.ndarray,
    distance: np.ndarray,
    weight: np.ndarray,
    totals: np.ndarray,
) -> None:
    """A counting sort by picture. It is stable, so one query feature's matches stay together."""
    for i in range(len(slot)):
        starts[slot[i] + 2] += 1
    for s in range(2, len(starts)):
        starts[s] += starts[s - 1]
    for i in range(len(slot)):
        row = starts[slot[i] + 1]
        starts[slot[i] + 1] += 1
        feature[row], geometry[row], distance[row] = lookup[i] // words_a_feature, posting[i], hamming[i]
        weight[row] = weight_by_distance[hamming[i]] * rarity[lookup[i]]
        totals[feature[row], 0] += weight[row]
        if weight[row] > totals[feature[row], 1]:
            totals[feature[row], 1] = weight[row]


@kernel
def _tally(
    starts: np.ndarray,
    feature: np.ndarray,
    geometry: np.ndarray,
    weight: np.ndarray,
    share: np.ndarray,
    totals: np.ndarray,
    query_geometry: np.ndarray,
    votes: np.ndarray,
) -> None:
    bins = np.empty(_SCALE_BINS * _ANGLE_BINS, f32)
    for s in range(len(votes)):
        row, end = starts[s], starts[s + 1]
        if row == end:
            continue
        for i in range(len(bins)):
            bins[i] = 0
        total = best = f32(0)
        while row < end:
            burst_end, burst = row, f32(0)
            while burst_end < end and feature[burst_end] == feature[row]:
                burst += weight[burst_end]
                burst_end += 1
            here = np.int64(query_geometry[feature[row]])
            for i in range(row, burst_end):
                # A feature that matches many in this picture, or in many pictures, says little each time.
                # Its best match is left out of the count, or an indexed query would damp all its others.
                rivals = abs(totals[feature[i], 0] - totals[feature[i], 1]) + weight[i]
                share[i] = weight[i] / burst
                weight[i] *= weight[i] / math.sqrt(burst * rivals)
                total += weight[i]
                there = np.int64(geometry[i])
                turn = ((there >> ANGLE_SHIFT) - (here >> ANGLE_SHIFT)) // _ANGLE_STEPS_A_BIN
                scale_steps = (there >> SCALE_SHIFT) % SCALE_STEPS - (here >> SCALE_SHIFT) % SCALE_STEPS
                zoom = scale_steps // SCALE_STEPS_AN_OCTAVE
                for corner in range(4):  # bins overlap by half, so no cluster falls between two
                    cell = (zoom + corner // 2) % _SCALE_BINS * _ANGLE_BINS + (turn + corner % 2) % _ANGLE_BINS
                    bins[cell] += weight[i]
                    best = bins[cell] if bins[cell] > best else best
            row = burst_end
        votes[s] = best + f32(_INCONSISTENT_WEIGHT) * total
