"""Answer queries from a store that another process may be changing."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cbir.core.arguments import require_choice, require_count, require_fraction, require_type
from cbir.core.errors import UsageError
from cbir.core.settings import RANKINGS, Effort
from cbir.core.types import Box
from cbir.describe.extraction import noise_picture
from cbir.describe.query import Query, query_passes
from cbir.describe.recipe import Recipe
from cbir.media.images import Picture, Source, load_picture, source_name
from cbir.media.scan import files_by_place
from cbir.media.scope import Scope
from cbir.search.confidence import confidences
from cbir.search.ranking import Ranked, Ranker
from cbir.search.results import Answer, Result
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


class Searcher:
    """Safe to share between threads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.view = ViewCache(store).current

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker opens the index for itself."""
        return _open_searcher, (self._store.folder,)

    def query(self, source: Source, request: Request) -> Answer:
        started, view, picture = time.perf_counter(), self.view(), None
        while True:
            effort = request.effort or view.state.effort
            picture = picture or load_picture(source, effort.picture_size, request.box)
            ranked = _rank(picture, view, request, effort)
            ids = [int(view.snapshot.ids[item.slot]) for item, _ in ranked]
            entries = self._store.catalogue.entries_by_id(ids)
            # Search again if a result has been removed since the view was taken.
            if len(entries) == len(ids):
                break
            searched, view = view, self.view()
            if view is searched:
                break
        results = [
            _result(item, confidence, entries[id_], picture.box, view.state.scope)
            for (item, confidence), id_ in zip(ranked, ids, strict=True)
            if id_ in entries
        ]
        name = source_name(source) if isinstance(source, str | os.PathLike) else None
        return Answer(name, results, 1000 * (time.perf_counter() - started))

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

    def _query_in_batch(self, path: str, request: Request) -> Answer:
        try:
            return self.query(path, request)
        except UsageError as error:  # such as a box that lies outside this one picture
            return Answer(path, [], 0, str(error))


def _open_searcher(folder: Path) -> Searcher:
    return Searcher(Store(folder))


def _rank(picture: Picture, view: View, request: Request, effort: Effort) -> list[tuple[Ranked, float]]:
    """The results, each with its confidence."""
    passes: Iterable[Query] = query_passes(picture, view.recipe, effort)
    if request.focus or request.ranking == "bof":  # both need all of the query's features
        *_, fullest = passes
        passes = [request.focus(fullest, view.recipe) if request.focus else fullest]
    ranker = Ranker(view.snapshot, view.recipe, view.records)
    ranked = ranker.rank(passes, request.top, effort.shortlist, request.ranking, request.verified_only)
    sure = confidences([item.evidence for item in ranked], view.recipe)
    return [pair for pair in zip(ranked, sure, strict=True) if pair[1] >= request.min_confidence]


def _result(item: Ranked, confidence: float, entry: Entry, box: Box, scope: Scope) -> Result:
    fit, region, matches = item.fit, None, np.empty((0, 4))
    if fit:
        region = [(x, y) for x, y in ((fit.corners() * entry.size).round(1) + 0).tolist()]  # + 0 turns -0 into 0
        in_query = fit.query_points * (box[2] - box[0], box[3] - box[1]) + box[:2]
        matches = np.hstack([in_query, fit.picture_points * entry.size])
    return Result(
        path=entry.path,
        score=round(item.score, 6),
        verified=fit is not None,
        inliers=len(matches),
        region=region,
        mirrored=fit is not None and fit.is_mirrored,
        width=entry.size[0],
        height=entry.size[1],
        relative_path=scope.relative(entry.path),
        id=entry.id,
        matches=matches,
        confidence=confidence,
    )
