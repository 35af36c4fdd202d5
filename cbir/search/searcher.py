"""Answer queries from a store that another process may be changing."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from cbir.core.arguments import require_choice, require_count, require_fraction, require_type
from cbir.core.errors import CbirError, UsageError
from cbir.core.settings import RANKINGS, Effort
from cbir.core.types import Box
from cbir.describe.extraction import noise_picture
from cbir.describe.neural import get_model
from cbir.describe.query import Query, query_passes
from cbir.describe.recipe import Recipe
from cbir.media.images import Picture, Source, load_picture, source_name
from cbir.media.scan import files_by_place
from cbir.media.scope import Scope
from cbir.search.confidence import confidences
from cbir.search.ranking import Ranker
from cbir.search.results import Answer, Result
from cbir.search.verification import Fit
from cbir.search.words import rank_by_words
from cbir.store.folder import Store
from cbir.store.rows import Entry
from cbir.store.view import View, ViewCache
from cbir.workers.batch import BatchReader

Focus = Callable[[Query, Recipe], Query]
"""Narrows a query to some of its features."""


@dataclass(frozen=True)
class Request:
    top: int = 10
    box: Box | None = None
    verified_only: bool = False
    ranking: str | None = None
    effort: Effort | None = None
    focus: Focus | None = None
    min_confidence: float = 0.0

    def __post_init__(self) -> None:
        require_count("top", self.top, 1)
        require_fraction("min_confidence", self.min_confidence)
        if self.ranking is not None:
            require_choice("ranking", self.ranking, RANKINGS)
        require_type("effort", self.effort, Effort | None, "a cbir.Effort")


class _Hit(NamedTuple):
    slot: int
    score: float
    fit: Fit | None = None
    confidence: float | None = None


class Searcher:
    """Safe to share between threads."""

    def __init__(self, store: Store, lacking: set[str] | None = None) -> None:
        """`lacking` names the models that have been found not to run here."""
        self._store = store
        self.view = ViewCache(store).current
        self._lacking: set[str] = set() if lacking is None else lacking

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the index for itself."""
        return _open_searcher, (self._store.folder, self._lacking)

    def query(self, source: Source, request: Request) -> Answer:
        started, first = time.perf_counter(), self.view()
        effort = request.effort or first.state.effort
        picture = load_picture(source, effort.picture_size, request.box)

        def rank(view: View) -> list[_Hit]:
            return _rank(picture, view, self._query_recipe(view.recipe, request), request, effort)

        name = source_name(source) if isinstance(source, str | os.PathLike) else None
        return Answer(name, self._results(first, rank, picture.box), 1000 * (time.perf_counter() - started))

    def query_text(self, words: str, top: int) -> Answer:
        require_type("words", words, str, "a description, such as 'a red bicycle'")
        require_count("top", top, 1)
        started = time.perf_counter()

        def rank(view: View) -> list[_Hit]:
            return [_Hit(slot, score) for slot, score in rank_by_words(words, top, view.snapshot, view.recipe.settings)]

        return Answer(words, self._results(self.view(), rank), 1000 * (time.perf_counter() - started))

    def query_many(self, paths: Sequence[str], request: Request, reader: BatchReader) -> Iterator[Answer]:
        """For each file, and each picture in each folder. A bad one costs only itself."""
        named = files_by_place(paths)
        is_batch = sum(len(files) for _, files in named) > 1
        if is_batch:
            self.warm_up()
        query = partial(self._query_in_batch if is_batch else self.query, request=request)
        for path, answer, error in reader.answers(query, named, "Searching"):
            yield Answer(path, [], 0, error) if answer is None else answer

    def warm_up(self) -> None:
        """Compile or load the kernels."""
        self.query(noise_picture().pixels, Request())

    def _results(self, view: View, rank: Callable[[View], list[_Hit]], box: Box = (0, 0, 1, 1)) -> list[Result]:
        """`box` is the part of the query's picture that was searched for."""
        while True:
            hits = rank(view)
            ids = [int(view.snapshot.ids[hit.slot]) for hit in hits]
            entries = self._store.catalogue.entries_by_id(ids)
            # Search again if a result has been removed since the view was taken.
            if len(entries) == len(ids):
                break
            searched, view = view, self.view()
            if view is searched:
                break
        found = zip(hits, ids, strict=True)
        return [_result(hit, entries[id_], box, view.state.scope) for hit, id_ in found if id_ in entries]

    def _query_recipe(self, recipe: Recipe, request: Request) -> Recipe:
        """Less its model, if that cannot run here or the ranking has no use for it."""
        name = recipe.settings.model
        if not recipe.settings.has_model:
            return recipe
        if request.ranking == "bof" or name in self._lacking:
            return recipe.without_model()
        from cbir.describe.neural.encoder import encoder_of

        try:
            encoder_of(get_model(name)).session()
        except CbirError as error:
            self._lacking.add(name)
            logging.getLogger("cbir").warning("Searching by local features alone, as %s", error)
            return recipe.without_model()
        return recipe

    def _query_in_batch(self, path: str, request: Request) -> Answer:
        try:
            return self.query(path, request)
        except UsageError as error:  # such as a box that lies outside this one picture
            return Answer(path, [], 0, str(error))


def _open_searcher(folder: Path, lacking: set[str]) -> Searcher:
    return Searcher(Store(folder), lacking)


def _rank(picture: Picture, view: View, recipe: Recipe, request: Request, effort: Effort) -> list[_Hit]:
    passes: Iterable[Query] = query_passes(picture, recipe, effort)
    if request.focus or request.ranking == "bof":  # both need all of the query's features
        *_, fullest = passes
        passes = [request.focus(fullest, recipe) if request.focus else fullest]
    ranker = Ranker(view.snapshot, recipe, view.records)
    ranked = ranker.rank(passes, request.top, effort.shortlist, request.ranking, request.verified_only)
    chances = zip(ranked, confidences([item.evidence for item in ranked], recipe), strict=True)
    return [_Hit(item.slot, item.score, item.fit, sure) for item, sure in chances if sure >= request.min_confidence]


def _result(hit: _Hit, entry: Entry, box: Box, scope: Scope) -> Result:
    fit, region, matches = hit.fit, None, np.empty((0, 4))
    if fit:
        region = [(x, y) for x, y in ((fit.corners() * entry.size).round(1) + 0).tolist()]  # + 0 turns -0 into 0
        in_query = fit.query_points * (box[2] - box[0], box[3] - box[1]) + box[:2]
        matches = np.hstack([in_query, fit.picture_points * entry.size])
    return Result(
        path=entry.path,
        score=round(hit.score, 6),
        verified=fit is not None,
        inliers=len(matches),
        region=region,
        mirrored=fit is not None and fit.is_mirrored,
        width=entry.size[0],
        height=entry.size[1],
        relative_path=scope.relative(entry.path),
        id=entry.id,
        matches=matches,
        confidence=hit.confidence,
    )
