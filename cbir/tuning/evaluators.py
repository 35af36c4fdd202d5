"""Ways to score a setting, from whatever the user has: groups, classes, an object model, or nothing."""

import functools
import zlib
from collections.abc import Sequence
from functools import partial
from typing import Protocol

import numpy as np

from cbir.classify.objects import ObjectModel
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.settings import Effort, Settings
from cbir.describe.query import Query, query_passes
from cbir.describe.recipe import Recipe
from cbir.media.images import load_picture
from cbir.media.sources import Source
from cbir.tuning.distortions import second_shot
from cbir.tuning.labels import Found, GroundTruth, Labels, shuffled
from cbir.tuning.metrics import VERIFIED, Accuracy, Score, mean_by, ratio
from cbir.tuning.neighbours import Neighbours
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader


class Evaluator(Protocol):
    description: str
    is_sampled: bool

    def score(self, settings: Settings, effort: Effort) -> Score: ...


class _Searches:
    """Runs the same queries under each setting. They are extracted once for each kind of sampling and each effort."""

    def __init__(self, pool: Pool, paths: Sequence[str], reader: BatchReader, shots: int = 0) -> None:
        self._pool, self._paths, self._reader, self._shots = pool, paths, reader, shots
        self._queries = functools.lru_cache(maxsize=2)(self._extract)

    def run(self, settings: Settings, effort: Effort, top: int) -> list[Found]:
        queries, ranker = self._queries(self._pool.query_recipe(settings), effort), self._pool.ranker(settings)
        return [Found(path, *ranker.slots(passes, top, effort.shortlist)) for path, passes in queries]

    def _extract(self, recipe: Recipe, effort: Effort) -> list[tuple[str, list[Query]]]:
        read = self._reader.results(partial(_queries, recipe, effort, self._shots), self._paths, "Preparing queries")
        return [(path, passes) for path, queries in read for passes in queries]


def _queries(recipe: Recipe, effort: Effort, shots: int, path: str) -> list[list[Query]]:
    """The passes of the picture itself, or those of so many simulated shots of it."""
    sources: list[Source] = [path]
    if shots:
        pixels = load_picture(path).pixels
        generator = np.random.default_rng(zlib.crc32(pixels[::16, ::16].tobytes()))
        sources = [second_shot(pixels, generator).pixels for _ in range(shots)]
    return [list(query_passes(load_picture(source, effort.picture_size), recipe, effort)) for source in sources]


class Labelled:
    def __init__(self, pool: Pool, labels: Labels, queries: int, reader: BatchReader) -> None:
        self._truth = truth = GroundTruth(pool.paths, labels, queries)
        self._searches = _Searches(pool, truth.queries, reader)
        self.description, self.is_sampled = truth.description, truth.is_sampled

    def score(self, settings: Settings, effort: Effort) -> Score:
        return self._truth.score(self._searches.run(settings, effort, self._truth.top))


class Proxy:
    NAME = "proxy recall"
    _MOST_SHOTS = 4  # of one picture: its shots rise and fall together, so more would tell little
    is_sampled = True

    def __init__(self, pool: Pool, queries: int, reader: BatchReader) -> None:
        paths = sorted(pool.paths, key=shuffled)[:queries]
        shots = min(self._MOST_SHOTS, queries // len(paths))
        self._paths, self._searches = pool.paths, _Searches(pool, paths, reader, shots)
        self.description = (
            f"a proxy, as there are no labels: {len(paths) * shots:,} simulated phone photos of the pictures, tilted "
            "and among clutter, look for their sources"
        )
        self._neighbours = Neighbours(pool, paths, reader) if pool.recipes[0].settings.has_model else None
        if self._neighbours:
            self.description += ". The other half of the score is how well the model's nearest neighbours are kept"

    def score(self, settings: Settings, effort: Effort) -> Score:
        found = self._searches.run(settings, effort, 1)
        sources = [one.query for one in found]
        is_right = [self._paths[one.slots[0]] == one.query for one in found]
        is_verified = [right and one.is_verified[0] for right, one in zip(is_right, found, strict=True)]
        first, verified = mean_by(self.NAME, sources, is_right), mean_by(VERIFIED, sources, is_verified)
        # In a small collection nearly any setting finds the source first, so verifying counts as much.
        accuracy, units = first.accuracy, (first.units + verified.units) / 2
        if self._neighbours:  # finding a source says nothing of finding its kind, which is what a model is for
            kept = self._neighbours.kept(settings, effort)
            alike = mean_by("", sources, [kept.get(source, 0) for source in sources]).units
            accuracy, units = Accuracy.mean_of("proxy score", (first.units + alike) / 2), (units + alike) / 2
        return Score(accuracy, units, verified=verified.accuracy)


class ObjectVotes:
    """The threshold paper's shares of features voted "object": p_p in positive pictures, 1 − p_n in negative ones."""

    is_sampled = False

    def __init__(self, model: ObjectModel, positives: Pool, negatives: Pool) -> None:
        for pool, name in ((positives, "positive"), (negatives, "negative")):
            if not pool.paths:
                raise CbirError(f"no pictures in {option(name)}: name a folder that holds some")
        self._model, self._pools = model, (positives, negatives)
        self.description = (
            f"p_p and 1 - p_n, the shares of features voted 'object' in {len(positives.paths):,} positive and "
            f"{len(negatives.paths):,} negative pictures"
        )

    def score(self, settings: Settings, effort: Effort) -> Score:
        hits, false = (
            self._share(name, pool, settings) for name, pool in zip(("p_p", "1 - p_n"), self._pools, strict=True)
        )
        return Score(hits.accuracy, hits.units - false.accuracy.value, false.accuracy)

    def _share(self, name: str, pool: Pool, settings: Settings) -> Score:
        vocabulary = pool.recipes[0].vocabulary
        votes = [self._model.margins(record.features, vocabulary) > 0 for record in pool.records(settings)]
        sums, counts = np.array([[vote.sum(), len(vote)] for vote in votes], float).T
        return ratio(name, sums, counts)
