"""Which features to keep: put them in sampling order, cap them, then apply the threshold.

In that order a stricter setting keeps a subset of a looser one, so an index can be pruned without its pictures.
"""

import zlib
from collections.abc import Callable

import numpy as np

from cbir.core.arguments import require_choice
from cbir.core.compact import coarse_saliency
from cbir.core.settings import Settings
from cbir.describe.repeatability import grid_cells, keypoint_cues, shipped_model
from cbir.describe.saliency import Candidates, get_measure
from cbir.describe.saliency.sequential import sequential_picks

Sampler = Callable[[Candidates, np.ndarray, Settings], np.ndarray]
"""Candidates and their saliency bytes → rows in sampling order, at least as many as the cap."""

_LEAST_WEIGHT = 1e-12  # features of no weight come last, in random order
_SPREAD_GRID = 6  # cells a side


def _random(candidates: Candidates, settings: Settings) -> np.random.Generator:
    """Seeded by the content, so that a file gives the same features under any name, on any worker."""
    return np.random.default_rng([settings.seed, zlib.crc32(candidates.pixels[::16, ::16].tobytes())])


def _learnt(candidates: Candidates, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    """The likeliest to match again come first, favoured by saliency, and spread out so that a crop finds some."""
    keypoints, (height, width, _) = candidates.keypoints, candidates.pixels.shape
    repeatability = shipped_model(settings.features).predict(keypoint_cues(keypoints, width, height))
    merit = repeatability * np.sqrt(_weights(saliency, settings), dtype=np.float32)
    order = np.argsort(-merit)
    rivals = _earlier_in_cell(grid_cells(keypoints.xy, width, height, _SPREAD_GRID)[order])
    return order[np.argsort(-merit[order] / np.sqrt(1 + rivals, dtype=np.float32))]


def _earlier_in_cell(cells: np.ndarray) -> np.ndarray:
    """For each row, how many before it have the same cell."""
    counts, earlier = np.bincount(cells), np.empty(len(cells), np.int64)
    earlier[np.argsort(cells, kind="stable")] = np.arange(len(cells)) - np.repeat(counts.cumsum() - counts, counts)
    return earlier


def _weights(saliency: np.ndarray, settings: Settings) -> np.ndarray:
    return saliency / 255 + max(settings.weight_floor, _LEAST_WEIGHT)


def _weighted(candidates: Candidates, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    """Draws without replacement, as a race of exponential clocks (Efraimidis and Spirakis, 2006)."""
    return np.argsort(_random(candidates, settings).exponential(size=len(saliency)) / _weights(saliency, settings))


def _sorted(candidates: Candidates, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    ties = _random(candidates, settings).random(len(saliency))
    return np.argsort(-(saliency + ties))


def _sequential(candidates: Candidates, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    """Weighted sampling settles ties, and goes on once no patch predicts anything new."""
    order, learning = _weighted(candidates, saliency, settings), get_measure(settings.saliency).learning
    assert learning, "check_settings allows only the contextual measures"
    picks = sequential_picks(
        learning.events(candidates)[order], candidates.statistics, settings.max_features or len(order)
    )
    return np.concatenate([order[picks], np.delete(order, picks)])


SAMPLERS: dict[str, Sampler] = {"learnt": _learnt, "weighted": _weighted, "sorted": _sorted, "sequential": _sequential}


def get_sampler(name: str) -> Sampler:
    require_choice("sampling", name, tuple(SAMPLERS))
    return SAMPLERS[name]


def survives(ranks: np.ndarray, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    """Whether features at these places in the sampling order, with these saliency bytes, are kept."""
    if settings.compact:
        saliency = coarse_saliency(saliency)
    kept = (saliency >= settings.threshold * 255 - 1e-6) | (ranks < settings.min_features)
    return kept & (ranks < settings.max_features) if settings.max_features else kept


def select(candidates: Candidates, saliency: np.ndarray, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep, in sampling order, and their ranks in it."""
    if not len(candidates):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    order = get_sampler(settings.sampling)(candidates, saliency, settings)
    ranks = np.flatnonzero(survives(np.arange(len(order)), saliency[order], settings))
    return order[ranks], ranks
