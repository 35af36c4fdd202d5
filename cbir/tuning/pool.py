"""A sample of pictures, extracted once at the loosest setting. Every stricter one is a part of it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cbir.core.compact import coarsened
from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.describe.descriptors import compact_levels
from cbir.describe.extraction import extract_each, pruned, warm_up
from cbir.describe.recipe import Recipe, global_descriptors
from cbir.describe.selection import survives
from cbir.media.images import load_picture
from cbir.search.ranking import Ranker
from cbir.workers.batch import BatchReader


class Pool:
    """`recipes` are the loosest of each measure and sampler that will be asked for, in the standard form."""

    def __init__(
        self,
        paths: Sequence[str],
        recipes: Sequence[Recipe],
        reader: BatchReader,
        stored: Mapping[str, list[Record]] | None = None,
    ) -> None:
        """`stored` has the records of the paths that need not be read."""
        for recipe in recipes:
            warm_up(recipe)
        found = dict(stored or {})
        found |= reader.results(partial(_extract, recipes), [path for path in paths if path not in found], "Extracting")
        self.paths, self.recipes = [path for path in paths if path in found], recipes
        self._records = [[found[path][i] for path in self.paths] for i in range(len(recipes))]
        self._compact_records = functools.cache(self._coarsen)

    def recipe(self, settings: Settings) -> Recipe:
        return replace(self.recipes[self._variant(settings)], settings=settings)

    def query_recipe(self, settings: Settings) -> Recipe:
        """Settings whose queries are made alike share one, so that those are extracted and timed only once."""
        is_learnt = settings.sampling == "learnt"
        return next(recipe for recipe in self.recipes if (recipe.settings.sampling == "learnt") == is_learnt)

    def records(self, settings: Settings) -> list[Record]:
        return [pruned(record, settings) for record in self.unpruned(settings)]

    def unpruned(self, settings: Settings) -> list[Record]:
        """In the form of these settings, but with every feature of the loosest."""
        variant = self._variant(settings)
        return self._compact_records(variant, settings.model_bits) if settings.compact else self._records[variant]

    def mean_features(self, settings: Settings) -> float:
        records = self._records[self._variant(settings)]
        ranks = np.concatenate([record.ranks for record in records])
        kept = survives(ranks, np.concatenate([record.features["saliency"] for record in records]), settings)
        return np.count_nonzero(kept) / len(self.paths)

    def ranker(self, settings: Settings) -> Ranker:
        """It ranks as an index with these settings would."""
        return Ranker.of(self.records(settings), self.recipe(settings))

    def _coarsen(self, variant: int, model_bits: int) -> list[Record]:
        levels = compact_levels(global_descriptors(replace(self.recipes[variant].settings, model_bits=model_bits)))
        return [coarsened(record, levels) for record in self._records[variant]]

    def _variant(self, settings: Settings) -> int:
        return next(i for i, recipe in enumerate(self.recipes) if settings.keeps_subset_of(recipe.settings))


def _extract(recipes: Sequence[Recipe], path: str) -> list[Record]:
    return extract_each(load_picture(path), recipes)
