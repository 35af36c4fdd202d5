"""Answer queries from a store that another process may be changing."""

import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from cbir.core.errors import CbirError
from cbir.core.records import Record
from cbir.core.settings import RANKINGS, Effort, require_choice, require_count
from cbir.core.types import Box
from cbir.describe.extraction import Query, extract_query
from cbir.describe.recipe import Recipe
from cbir.media.images import Source, load_picture, source_name
from cbir.media.scope import Scope
from cbir.search.ranking import Ranked, Ranker
from cbir.search.results import Answer, Result
from cbir.store.catalogue import Entry
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe
from cbir.store.snapshot import Snapshot

Focus = Callable[[Query, Recipe], Query]
"""Narrows a query to some of its features."""


@dataclass(frozen=True, eq=False)
class View:
    """All that a query needs of an index, from one moment."""

    state: dict[str, Any]
    recipe: Recipe
    snapshot: Snapshot
    scope: Scope
    effort: Effort


@dataclass(frozen=True)
class Request:
    top: int = 10
    box: Box | None = None
    verified_only: bool = False
    ranking: str | None = None
    effort: Effort | None = None
    focus: Focus | None = None

    def __post_init__(self) -> None:
        require_count("top", self.top, 1)
        if self.ranking is not None:
            require_choice("ranking", self.ranking, RANKINGS)


class Searcher:
    """Safe to share between threads."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._view: View | None = None

    def view(self) -> View:
        last = self._view
        with self._store.reading() as catalogue:
            if last and last.state["generation"] == catalogue.get("generation"):
                return last
            state = catalogue.state()
            same_recipe = last and all(last.state[key] == state.get(key) for key in ("settings", "recipe"))
            recipe = last.recipe if last and same_recipe else load_recipe(catalogue)
            if recipe is None:
                raise CbirError(f"the index in {self._store.folder} is empty: add pictures with `cbir index FOLDER`")
            snapshot = self._store.snapshot(catalogue)
        self._view = View(state, recipe, snapshot, Scope.from_state(state), Effort(**state.get("effort", {})))
        self._store.repair_if_damaged()
        return self._view

    def query(self, source: Source, request: Request) -> Answer:
        started, view, picture = time.perf_counter(), self.view(), None
        while True:
            effort = request.effort or view.effort
            picture = picture or load_picture(source, effort.picture_size, request.box)
            query = extract_query(picture, view.recipe, effort)
            if request.focus:
                query = request.focus(query, view.recipe)
            ranker = Ranker(view.snapshot, view.recipe, partial(self._records, view.snapshot))
            ranked = ranker.rank(query, request.top, effort.shortlist, request.ranking, request.verified_only)
            ids = [int(view.snapshot.ids[item.slot]) for item in ranked]
            with self._store.reading() as catalogue:
                entries = catalogue.entries_by_id(ids)
            # A picture may have been removed since the view was taken.
            if len(entries) == len(ids) or view is (view := self.view()):
                break
        results = [
            _result(item, entries[id_], picture.box, view.scope)
            for item, id_ in zip(ranked, ids, strict=True)
            if id_ in entries
        ]
        name = source_name(source) if isinstance(source, str | os.PathLike) else None
        return Answer(name, results, 1000 * (time.perf_counter() - started))

    def _records(self, snapshot: Snapshot, slots: Sequence[int]) -> dict[int, Record]:
        if not slots:
            return {}
        ids = snapshot.ids[slots].tolist()
        with self._store.reading() as catalogue:
            records = catalogue.records_by_id(ids)
        return {slot: records[id_] for slot, id_ in zip(slots, ids, strict=True) if id_ in records}


def _result(item: Ranked, entry: Entry, box: Box, scope: Scope) -> Result:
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
    )
