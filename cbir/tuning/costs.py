"""Predict the bytes, time and memory of a setting, for the collection as it is or as it will be."""

import contextlib
import functools
import itertools
import math
import random
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from cbir.core.records import Record
from cbir.core.settings import Effort, Settings
from cbir.describe.extraction import read_file
from cbir.describe.recipe import Recipe
from cbir.indexing.reading import pruned_parts
from cbir.indexing.writer import Writer
from cbir.search.searcher import Searcher
from cbir.store.folder import Store
from cbir.store.recipes import save_recipe
from cbir.store.rows import NewPicture
from cbir.store.size_model import SizeModel
from cbir.store.snapshot import LARGE_FEATURES
from cbir.store.state import State
from cbir.tuning.labels import shuffled
from cbir.tuning.pool import Pool
from cbir.tuning.stand_ins import stand_ins
from cbir.tuning.usage import Usage, measure_usage, warm_query_ms
from cbir.workers.threads import one_thread

_SIZED_RECORDS = 4000
_TIMED_PICTURES, _ROUGHLY_TIMED = 24, 6
_TRIAL_FEATURES = 20_000_000  # in the largest index that is built to be timed
_TRIAL_CAPS = (16, 128)
_LIST_SLACK = 1.5  # a list that is built in memory grows by doubling, and so is on average this much too long


class Storage:
    """From the stored features where the setting keeps a subset of them, else from the pool."""

    def __init__(self, store: Store, pool: Pool, planned: int | None, as_copy: bool) -> None:
        catalogue, self._pool = store.catalogue, pool
        heads, present, records = catalogue.head_ids(), catalogue.totals().pictures, catalogue.backlog(0)[0]
        self.pictures = max(planned or 0, present)
        self.records = records * self.pictures // present
        """With the tiles."""
        count = math.ceil(len(heads) * min(1, _SIZED_RECORDS / records))
        self._stored_sample = list(catalogue.stored(sorted(random.Random(0).sample(heads, count))))
        self._stored, self.model = catalogue.settings(), SizeModel(store, as_copy)
        self.size = functools.cache(self._size)

    def _size(self, settings: Settings) -> tuple[int, int]:
        """The features and the bytes."""
        if settings.keeps_subset_of(self._stored):
            sample = [pruned_parts(each, settings) for each in self._stored_sample]
        else:
            fresh = zip(self._pool.paths, self._pool.records(settings), itertools.cycle(self._stored_sample))
            sample = [
                NewPicture(path, record, like.digest, like.stat, taken=like.taken) for path, record, like in fresh
            ]
        counts = [len(part.record.features) for picture in sample for part in picture.parts]
        return sum(counts) * self.records // len(counts), self.model.predict(sample, self.records, settings)

    def most_features(self) -> int:
        """In any one record."""
        return max(len(part.record.features) for picture in self._stored_sample for part in picture.parts)


class Speed:
    """Times real queries on trial indexes, with few and many features a picture, and interpolates between them.

    They have as many pictures as are planned for. Past about 40,000 it extrapolates from two sizes. Each form and
    kind of sampling has its own, with the model and without, built when first needed.

    Where neither time nor memory is limited, they are only reported, and it `is_rough`: the trial index of the
    standard form with the most features then stands for all the others.
    """

    def __init__(self, pool: Pool, storage: Storage, scratch: Path, is_rough: bool = False) -> None:
        self._pool, self._storage, self._scratch, self._is_rough = pool, storage, scratch, is_rough
        self._timed = sorted(pool.paths, key=shuffled)[: _ROUGHLY_TIMED if is_rough else _TIMED_PICTURES]
        most = int(_TRIAL_FEATURES / max(pool.mean_features(pool.recipes[0].settings), 256))
        self._sizes = [storage.records] if storage.records <= most else [most // 16, most]
        self._density = functools.cache(pool.mean_features)
        self._trial = functools.cache(self._build_trial)
        self._query_ms = functools.cache(self._time_queries)
        self._opening_ms = functools.cache(self._time_opening)
        self._usage = functools.cache(self._measure_usage)

    def query_ms(self, settings: Settings, effort: Effort) -> float:
        """A large index is searched in another way, whose time grows with the root of the number of pictures."""
        levels = self._levels(settings)
        if self._storage.size(settings)[0] > LARGE_FEATURES:
            large = [level for level in levels if self._density(level) * self._sizes[-1] > LARGE_FEATURES]
            levels = large or levels
        return self._interpolated(settings, levels, lambda size, level: self._query_ms(size, level, effort), power=0.5)

    def opening_ms(self, settings: Settings) -> float:
        """What each process spends on building a compact index's inverted file."""
        if not settings.compact:
            return 0.0
        if self._is_rough:
            trial = min(self._storage.records, self._sizes[-1])
            return self._opening_ms(trial, settings) * self._storage.records / trial
        return self._interpolated(settings, self._levels(settings), self._opening_ms, power=1)

    def startup_ms(self, settings: Settings) -> float:
        """From the start of Python to its first answer."""
        level = self._levels(settings)[0 if settings.compact else -1]
        opening = self._opening_ms(self._sizes[-1], level) if level.compact else 0.0
        return self._usage(level).startup_ms - opening + self.opening_ms(settings)

    def memory(self, settings: Settings) -> int:
        """The program's own, measured, and the segments, which queries soon touch all over."""
        model, trial, levels = self._storage.model, self._sizes[-1], self._levels(settings)
        features = self._storage.size(settings)[0]
        wanted = model.mapped_bytes(settings, self._storage.records, features)
        if not levels[-1].compact:
            densest = model.mapped_bytes(settings, trial, round(trial * self._density(levels[-1])))
            return round(self._usage(levels[-1]).memory + wanted * (_LIST_SLACK if settings.compact else 1) - densest)
        # Building the lists takes memory too, so each density is measured.
        density, peaks = features / self._storage.records, [self._usage(level).memory for level in levels]
        measured = np.interp(density, list(map(self._density, levels)), np.maximum.accumulate(peaks))
        return round(measured + _LIST_SLACK * (wanted - model.mapped_bytes(settings, trial, round(trial * density))))

    def index_ms(self, settings: Settings) -> float:
        """CPU time for one picture, from its file to its record."""
        recipe, paths = self._pool.recipe(settings), self._timed[: _TIMED_PICTURES // 2]
        with one_thread():
            started = time.process_time()
            for path in paths:
                read_file(recipe, path)
            return 1000 * (time.process_time() - started) / len(paths)

    def _levels(self, settings: Settings) -> list[Settings]:
        """The settings of the trial indexes that stand for these, from the fewest features up."""
        loosest = replace(self._pool.query_recipe(settings).settings, compact=settings.compact and not self._is_rough)
        loosest = loosest if settings.has_model else loosest.without_model()
        thinner = [cap for cap in _TRIAL_CAPS if cap < (loosest.max_features or math.inf) and not self._is_rough]
        return [*(replace(loosest, max_features=cap) for cap in thinner), loosest]

    def _interpolated(
        self, settings: Settings, levels: list[Settings], measure: Callable[[int, Settings], float], power: float
    ) -> float:
        """Beyond the trial sizes, the time grows as that power of the number of pictures."""
        density = self._storage.size(settings)[0] / self._storage.records
        rows = (np.maximum.accumulate([measure(size, level) for level in levels]) for size in self._sizes)
        times = [np.interp(density, list(map(self._density, levels)), row) for row in rows]
        least, most, planned = (size**power for size in (self._sizes[0], self._sizes[-1], self._storage.records))
        return float(times[-1] + max(0, times[-1] - times[0]) * (planned - most) / (most - least or 1))

    def _time_queries(self, size: int, level: Settings, effort: Effort) -> float:
        with contextlib.closing(self._trial(size, level)) as store:  # which frees its segments
            return warm_query_ms(Searcher(store), self._timed, effort)

    def _time_opening(self, size: int, level: Settings) -> float:
        with contextlib.closing(self._trial(size, level)) as store:
            started = time.process_time()
            store.postings.snapshot()
            return 1000 * (time.process_time() - started)

    def _measure_usage(self, level: Settings) -> Usage:
        self._query_ms(self._sizes[-1], level, Effort())  # compiles
        return measure_usage(self._trial(self._sizes[-1], level).folder, self._timed)

    def _build_trial(self, size: int, settings: Settings) -> Store:
        records = self._pool.records(settings)
        padded = itertools.chain(records[:size], stand_ins(records, max(0, size - len(records))))
        return index_of(padded, self._pool.recipe(settings), Path(tempfile.mkdtemp(dir=self._scratch)))


def index_of(records: Iterable[Record], recipe: Recipe, folder: Path) -> Store:
    """An index of records that have no files."""
    store = Store.create(folder, State(recipe.settings))
    save_recipe(store, recipe)
    with store.locked(), Writer(store, has_readers=False) as writer:
        for number, record in enumerate(records):
            writer.put(NewPicture(str(number), record))
    return store
