"""Answer queries from a store that another process may be changing."""

import io
import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbir.core.arguments import require_choice, require_count, require_fraction, require_type
from cbir.core.errors import CbirError, PictureError, UsageError
from cbir.core.filters import Filter
from cbir.core.places import Excerpt, Item
from cbir.core.settings import RANKINGS, Effort
from cbir.core.types import Box
from cbir.describe.extraction import noise_picture
from cbir.describe.neural import get_model
from cbir.describe.query import Query, query_passes, stored_query
from cbir.describe.recipe import Recipe
from cbir.media.files import stream_digest
from cbir.media.images import load_picture, part_of
from cbir.media.paths import real_paths
from cbir.media.scan import files_by_place
from cbir.media.sources import Source, source_name
from cbir.search.confidence import confidences
from cbir.search.hints import hint_for
from cbir.search.hits import Hit, results_of
from cbir.search.ranking import Ranker
from cbir.search.results import Answer, Result
from cbir.search.words import rank_by_words
from cbir.store.folder import Store
from cbir.store.rows import Entry
from cbir.store.view import View, ViewCache
from cbir.workers.batch import BatchReader

Focus = Callable[[Query, Recipe], Query]
"""Narrows a query to some of its features."""

_EVERYTHING = Filter()


@dataclass(frozen=True)
class Request:
    top: int = 10
    box: Box | None = None
    verified_only: bool = False
    ranking: str | None = None
    effort: Effort | None = None
    focus: Focus | None = None
    min_confidence: float = 0.0
    filter: Filter = _EVERYTHING
    exclude_self: bool = False

    def __post_init__(self) -> None:
        require_count("top", self.top, 1)
        require_fraction("min_confidence", self.min_confidence)
        if self.ranking is not None:
            require_choice("ranking", self.ranking, RANKINGS)
        require_type("effort", self.effort, Effort | None, "a cbir.Effort")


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

    def query(self, source: Source | Entry, request: Request) -> Answer:
        started, first = time.perf_counter(), self.view()
        effort = request.effort or first.state.effort
        box, passes = self._passes(source, request.box, effort)
        tried: list[Query] = []

        def noted(recipe: Recipe) -> Iterator[Query]:
            for query in passes(recipe):
                tried.append(query)
                yield query

        def rank(view: View) -> list[Hit]:
            unlisted = _own_slots(source, view) if request.exclude_self else None
            recipe = self._query_recipe(view.recipe, request)
            return _rank(noted(recipe), view, recipe, request, effort, unlisted)

        name = source_name(source) if isinstance(source, str | os.PathLike) else None
        results = self._results(first, request.filter, rank, box)
        is_found = any(result.verified for result in results) or request.exclude_self
        hint = None if is_found else hint_for(tried[-1], box, first.filtered(request.filter))
        return Answer(name, results, 1000 * (time.perf_counter() - started), hint=hint)

    def query_text(self, words: str, top: int, wanted: Filter) -> Answer:
        require_type("words", words, str, "a description, such as 'a red bicycle'")
        require_count("top", top, 1)
        started = time.perf_counter()

        def rank(view: View) -> list[Hit]:
            return [Hit(slot, score) for slot, score in rank_by_words(words, top, view)]

        return Answer(words, self._results(self.view(), wanted, rank), 1000 * (time.perf_counter() - started))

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

    def _passes(
        self, source: Source | Entry, box: Box | None, effort: Effort
    ) -> tuple[Box, Callable[[Recipe], Iterable[Query]]]:
        """The part of the picture that is searched for, and what makes a query's passes of it."""
        if not isinstance(source, Entry):
            picture = load_picture(source, effort.picture_size, box)
            return picture.box, lambda recipe: query_passes(picture, recipe, effort)
        record = self._store.catalogue.records_by_id([source.id]).get(source.id)
        if record is None:
            raise PictureError(source.path or str(source.key), "it is no longer in the index")
        part = part_of(source.size, box)
        return part, lambda recipe: [stored_query(record, part, effort.features)]

    def _results(
        self, view: View, wanted: Filter, rank: Callable[[View], list[Hit]], box: Box = (0, 0, 1, 1)
    ) -> list[Result]:
        while True:
            hits = rank(among := view.filtered(wanted))
            results = results_of(hits, among, box)
            # Search again if a result has been removed since the view was taken.
            if len(results) == len(hits):
                return results
            searched, view = view, self.view()
            if view is searched:
                return results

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


def _rank(
    passes: Iterable[Query], view: View, recipe: Recipe, request: Request, effort: Effort, unlisted: np.ndarray | None
) -> list[Hit]:
    if request.focus or request.ranking == "bof":  # both need all of the query's features
        *_, fullest = passes
        passes = [request.focus(fullest, recipe) if request.focus else fullest]
    ranker = Ranker(view.snapshot, recipe, view.records, view.layout)
    ranked = ranker.rank(passes, request.top, effort.shortlist, request.ranking, request.verified_only, unlisted)
    chances = zip(ranked, confidences([item.evidence for item in ranked], recipe), strict=True)
    return [Hit(item.slot, item.score, item.fit, sure) for item, sure in chances if sure >= request.min_confidence]


def _own_slots(source: Source | Entry, view: View) -> np.ndarray:
    """Those of the query's own file or, where only its bytes are known, of whatever has those very bytes."""
    catalogue = view.store.catalogue
    if isinstance(source, Entry):
        return view.slots_of(catalogue.ids_of([Item(source.key) if source.key else source.path]))
    if isinstance(source, bytes):
        return view.slots_of(catalogue.ids_with_content(len(source), stream_digest(io.BytesIO(source))))
    names = [source_name(source)] if isinstance(source, str | os.PathLike | Excerpt) else []
    return view.slots_of(catalogue.ids_of({*names, *real_paths(names)}))
