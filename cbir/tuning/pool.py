"""A sample of pictures, extracted once at the loosest setting. Every stricter one is a mask over it."""

import math
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.describe.extraction import extract_each, pruned, warm_up
from cbir.describe.recipe import Recipe
from cbir.describe.selection import survives
from cbir.media.images import load_picture
from cbir.search.ranking import Ranker
from cbir.store.segment import Segment
from cbir.store.snapshot import Hits, Snapshot
from cbir.workers.batch import BatchReader


class Pool:
    """`recipes` are the loosest of each combination of measure and sampler that will be asked for."""

    def __init__(self, paths: Sequence[str], recipes: Sequence[Recipe], reader: BatchReader) -> None:
        for recipe in recipes:
            warm_up(recipe)
        found = dict(reader.results(partial(_extract, recipes), paths, "Extracting"))
        self.paths, self.recipes = list(found), recipes
        self._records = [[records[i] for records in found.values()] for i in range(len(recipes))]
        self._searched: tuple[int, _CachingSnapshot] | None = None

    def recipe(self, settings: Settings) -> Recipe:
        return replace(self.recipes[self._variant(settings)], settings=settings)

    def records(self, settings: Settings) -> list[Record]:
        return [pruned(record, settings) for record in self._records[self._variant(settings)]]

    def mean_features(self, settings: Settings) -> float:
        return np.count_nonzero(self._kept(settings)) / len(self.paths)

    def ranker(self, settings: Settings) -> Ranker:
        """It ranks as an index with these settings would. A query's hits are searched for only once."""
        variant = self._variant(settings)
        records = self._records[variant]
        if self._searched is None or self._searched[0] != variant:
            self._searched = (
                variant,
                _CachingSnapshot(Snapshot.of(records, len(self.recipes[variant].vocabulary)).segments),
            )
        return Ranker(
            _PrunedSnapshot(self._searched[1], self._kept(settings)),
            self.recipes[variant],
            lambda slots: {slot: pruned(records[slot], settings) for slot in slots},
        )

    def _kept(self, settings: Settings) -> np.ndarray:
        records = self._records[self._variant(settings)]
        ranks = np.concatenate([record.ranks for record in records])
        return survives(ranks, np.concatenate([record.features["saliency"] for record in records]), settings)

    def _variant(self, settings: Settings) -> int:
        return next(i for i, recipe in enumerate(self.recipes) if settings.keeps_subset_of(recipe.settings))


def _extract(recipes: Sequence[Recipe], path: str) -> list[Record]:
    return extract_each(load_picture(path), recipes)


class _CachingSnapshot(Snapshot):
    """Keeps the hits of each array of words for as long as that array lives."""

    def __init__(self, segments: Sequence[Segment]) -> None:
        super().__init__(segments)
        self._hits: dict[int, Hits] = {}

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int, most_hits: float = math.inf) -> Hits:
        key = id(words)
        if key not in self._hits:
            self._hits[key] = super().search(words, signatures, radius, most_hits)
            weakref.finalize(words, self._hits.pop, key)
        return self._hits[key]


class _PrunedSnapshot(Snapshot):
    """A snapshot as it would be with only some of its features."""

    def __init__(self, whole: Snapshot, kept: np.ndarray) -> None:
        super().__init__(whole.segments)
        self._whole, self._kept = whole, kept
        bounds = np.concatenate([[0], whole.feature_counts.cumsum()])
        self._starts = bounds[:-1]
        self.feature_counts = np.diff(np.concatenate([[0], kept.cumsum()])[bounds])

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int, most_hits: float = math.inf) -> Hits:
        hits = self._whole.search(words, signatures, radius, most_hits)
        return hits.subset(self._kept[self._starts[hits.slot] + hits.number])
