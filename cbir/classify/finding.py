"""Use an object model on an index: to rank its pictures, and to narrow a query."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbir.classify.objects import ObjectModel, salient
from cbir.classify.regions import best_box, within
from cbir.core.errors import CbirError, UsageError
from cbir.core.places import Located
from cbir.core.progress import Progress, tracked
from cbir.core.records import EMBEDDING, Record
from cbir.core.types import Point
from cbir.describe.query import Query
from cbir.describe.recipe import Recipe
from cbir.search.distinct import best_distinct
from cbir.store.rows import Entry
from cbir.store.view import View
from cbir.workers.threads import one_thread

_PICTURES_A_READ = 500


@dataclass(frozen=True)
class Sighting(Located):
    """One indexed picture. Coordinates are pixels of the original, upright picture."""

    path: str | None
    score: float
    """Above 0 if the picture is taken to show the object."""
    region: list[Point] | None
    """The corners of the box in which the votes for the object are strongest."""
    width: int
    height: int
    relative_path: str | None
    id: int
    key: str | None
    page: int | None
    time: float | None


@dataclass(frozen=True, eq=False)
class StoredObject:
    name: str
    model: ObjectModel
    needs: Mapping[str, Any]
    """The `feature_identity` of the index that it was trained on."""

    def require_fit(self, recipe: Recipe) -> None:
        if reason := misfit(self.needs, recipe):
            raise CbirError(f"the object model {self.name!r} does not fit the index, as {reason}: train it again")

    def find(self, view: View, top: int, threshold: float | None, progress: Progress) -> list[Sighting]:
        self.require_fit(view.recipe)
        model = self.model
        threshold = model.threshold if threshold is None else threshold
        with one_thread():
            scores = _scores(model, view, threshold, progress)
            slots = best_distinct(scores, top, scores > -np.inf, view.layout).tolist()
            records, ids = view.records(slots), view.snapshot.ids
            entries = view.store.catalogue.entries_by_id(ids[slots].tolist())
            return [
                _sighting(
                    entries[ids[slot]], float(scores[slot]), _locate(model, record.features, view, threshold), view
                )
                for slot, record in records.items()
                if ids[slot] in entries
            ]

    def votes(self, descriptors: np.ndarray, recipe: Recipe) -> np.ndarray:
        self.require_fit(recipe)
        if descriptors.shape[1:] != recipe.vocabulary.mean.shape:
            raise UsageError(f"the object model {self.name!r} votes on {recipe.settings.features} features: use those")
        words, signatures = recipe.vocabulary.encode(descriptors)
        return self.model.votes(recipe.vocabulary.decode(words[:, 0], signatures[:, 0]))

    def narrow(self, query: Query, recipe: Recipe) -> Query:
        """The query with only the features that lie on the object."""
        self.require_fit(recipe)
        features = query.features
        votes = self.model.votes(recipe.vocabulary.decode(features.words[:, 0], features.signatures[:, 0]))
        box = best_box(features.geometry, votes)
        if box is None:
            logging.getLogger("cbir").warning("No feature of the query was taken for %r.", self.name)
        return query.subset(votes > 0 if box is None else within(features.geometry, box))


def feature_identity(recipe: Recipe) -> dict[str, Any]:
    """What gives a stored feature its meaning. How features are selected does not."""
    features, version = recipe.settings.features, recipe.extractor.version
    return {"features": features, "extractor": version, "vocabulary": recipe.vocabulary.digest}


def misfit(needs: Mapping[str, Any], recipe: Recipe) -> str | None:
    has = feature_identity(recipe)
    if needs["features"] != has["features"]:
        return f"it was trained on {needs['features']} features, and the index now has {has['features']}"
    return next(
        (f"it was trained with another {part} than the index has" for part in has if needs[part] != has[part]), None
    )


def _scores(model: ObjectModel, view: View, threshold: float, progress: Progress) -> np.ndarray:
    """For each slot. A tile or a removed picture gets minus infinity."""
    snapshot = view.snapshot
    if model.by_embedding and model.by_embedding.model == view.recipe.settings.model:
        each = [model.by_embedding.scores(stored) for stored in snapshot.descriptors(EMBEDDING)]
        return np.where(view.is_picture, np.concatenate(each), -np.inf)
    scores, slots = np.full(len(snapshot), -np.inf), np.flatnonzero(view.is_picture).tolist()
    for slot, record in tracked(_records(view, slots), len(slots), "Classifying", progress):
        scores[slot] = model.score(record.features, view.recipe.vocabulary, threshold)
    return scores


def _locate(model: ObjectModel, features: np.ndarray, view: View, threshold: float) -> np.ndarray | None:
    counted = features[salient(features, threshold)]
    return best_box(counted["geometry"], model.margins(counted, view.recipe.vocabulary))


def _sighting(entry: Entry, score: float, box: np.ndarray | None, view: View) -> Sighting:
    region = None
    if box is not None:
        x1, y1, x2, y2 = (box * (*entry.size, *entry.size)).round(1).tolist()
        region = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    path, relative = (entry.path, view.state.scope.relative(entry.path)) if entry.path else (None, None)
    return Sighting(path, round(score, 6), region, *entry.size, relative, entry.id, entry.key, entry.page, entry.time)


def _records(view: View, slots: Sequence[int]) -> Iterator[tuple[int, Record]]:
    for start in range(0, len(slots), _PICTURES_A_READ):
        yield from view.records(slots[start : start + _PICTURES_A_READ]).items()
    if view.store.catalogue.encoding() != view.state.encoding:
        raise CbirError("the index was rebuilt during the search: search again")
