"""Object models: `index.objects`."""

import heapq
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cbir.classify.examples import Gatherer, files_in, read_boxes
from cbir.classify.objects import ObjectModel, salient, train_object
from cbir.classify.reading import Reader
from cbir.classify.regions import best_box, within
from cbir.classify.shelf import Shelf, require_name
from cbir.classify.validation import Confusion
from cbir.core.errors import CbirError, UsageError
from cbir.core.progress import Progress, silent, tracked
from cbir.core.records import Record
from cbir.core.settings import require_count, require_fraction
from cbir.core.types import PathName, Point, Skipped
from cbir.describe.extraction import Query
from cbir.describe.recipe import Recipe
from cbir.media.scan import list_files
from cbir.search.searcher import Focus, Searcher, View
from cbir.store.catalogue import Entry
from cbir.store.folder import Store
from cbir.workers.pool import Workers, one_thread

Places = PathName | Sequence[PathName]

_PICTURES_A_READ = 500  # a long read would hold up a writer


@dataclass(frozen=True)
class ObjectReport:
    """What training did. The tables and the AUC are from held-out pictures."""

    name: str
    positives: int
    negatives: int
    threshold: float
    auc: float
    pictures: Confusion
    features: Confusion
    bytes: int
    replaced: bool
    skipped: list[Skipped]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class ObjectInfo:
    name: str
    positives: int
    negatives: int
    threshold: float
    auc: float
    bytes: int
    misfit: str | None
    """Why the model does not fit the index's present features, if so."""


@dataclass(frozen=True)
class Sighting:
    """One indexed picture. Coordinates are pixels of the original, upright picture."""

    path: str
    score: float
    """Above 0 if the picture is taken to show the object."""
    region: list[Point] | None
    """The corners of the box in which the votes for the object are strongest."""
    width: int
    height: int
    relative_path: str
    id: int


class Objects:
    def __init__(self, store: Store, searcher: Searcher) -> None:
        self._store, self._searcher, self._shelf = store, searcher, Shelf(store, "object")

    def train(
        self,
        name: str,
        positive: Places,
        negative: Places | None = None,
        *,
        boxes: PathName | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> ObjectReport:
        """Learn an object from pictures with and without it, in place of any model of that name.

        `positive` and `negative` are folders or files; with no `negative`, the index supplies them.
        `boxes` is a CSV file of path, x1, y1, x2, y2 that crops the positives.
        """
        require_name(name)
        reader = Reader(Workers(workers), progress)
        positive_paths = files_in(_listed(positive))
        rows = read_boxes(boxes, name, positive_paths) if boxes and positive_paths else {}
        negative_paths = files_in(_listed(negative), list_files(_listed(positive))) if negative else []
        with self._store.locked(), one_thread():
            recipe = self._searcher.view().recipe
            gatherer = Gatherer(recipe, reader)
            positives = gatherer.positives(positive_paths, rows, _named("--positive", positive))
            if negative:
                negatives = gatherer.negatives(negative_paths, _named("--negative", negative) + ", less the positives,")
            else:
                negatives = gatherer.drawn_negatives(self._store, positives)
            model, validation = train_object(positives + negatives, recipe.vocabulary)
            data, auc = model.to_bytes(), round(validation.auc, 4)
            summary = {"positives": len(positives), "negatives": len(negatives), "threshold": model.threshold}
            replaced = self._shelf.put(name, data, {"summary": summary | {"auc": auc}, "needs": _identity(recipe)})
        return ObjectReport(
            name=name,
            positives=len(positives),
            negatives=len(negatives),
            threshold=model.threshold,
            auc=auc,
            pictures=validation.pictures,
            features=validation.features,
            bytes=len(data),
            replaced=replaced,
            skipped=reader.skipped,
        )

    def find(
        self, name: str, *, top: int = 10, threshold: float | None = None, progress: Progress = silent
    ) -> list[Sighting]:
        """The indexed pictures most likely to show the object, from their stored features alone.

        Only features whose saliency reaches `threshold` count; by default, the one that training picked.
        """
        require_count("top", top, 1)
        if threshold is not None:
            require_fraction("threshold", threshold)
        model, view = self._load(name)
        vocabulary, least = view.recipe.vocabulary, model.threshold if threshold is None else threshold
        records = tracked(self._records(view), int(view.snapshot.live.sum()), "Classifying", progress)
        with one_thread():
            scored = ((model.score(record.features, vocabulary, least), id_, record) for id_, record in records)
            best = heapq.nlargest(top, scored, key=lambda item: item[0])
            with self._store.reading() as catalogue:
                entries = catalogue.entries_by_id([id_ for _, id_, _ in best])
            return [
                _sighting(entries[id_], score, _locate(model, record.features, view, least), view)
                for score, id_, record in best
                if id_ in entries
            ]

    def load(self, name: str) -> ObjectModel:
        """The model, which is refused unless it fits the index's features."""
        return self._load(name)[0]

    def votes(self, name: str, descriptors: np.ndarray) -> np.ndarray:
        """A margin for each descriptor of the index's extractor: positive on the object."""
        model, view = self._load(name)
        vocabulary = view.recipe.vocabulary
        if descriptors.shape[1:] != vocabulary.mean.shape:
            raise UsageError(f"the object model {name!r} votes on {view.recipe.settings.features} features: use those")
        words, signatures = vocabulary.encode(descriptors)
        return model.votes(vocabulary.decode(words[:, 0], signatures[:, 0]))

    def focus(self, name: str) -> Focus:
        """Narrows a query to the features that lie on the object."""
        data, details = self._shelf.get(name)
        model = ObjectModel.from_bytes(data)

        def narrow(query: Query, recipe: Recipe) -> Query:
            _require_fit(name, details, recipe)
            probes = query.probes
            votes = model.votes(recipe.vocabulary.decode(probes.words[:, 0], probes.signatures[:, 0]))
            box = best_box(probes.places, votes)
            if box is None:
                logging.getLogger("cbir").warning("No feature of the query was taken for %r.", name)
            return query.subset(votes > 0 if box is None else within(probes.places, box))

        return narrow

    def list(self) -> list[ObjectInfo]:
        return [
            ObjectInfo(
                name,
                **details["summary"],
                bytes=details["bytes"],
                misfit=_misfit(details, self._searcher.view().recipe),
            )
            for name, details in self._shelf.details().items()
        ]

    def delete(self, name: str) -> None:
        self._shelf.delete(name)

    def _load(self, name: str) -> tuple[ObjectModel, View]:
        data, details = self._shelf.get(name)
        view = self._searcher.view()
        _require_fit(name, details, view.recipe)
        return ObjectModel.from_bytes(data), view

    def _records(self, view: View) -> Iterator[tuple[int, Record]]:
        after = 0
        while True:
            with self._store.reading() as catalogue:
                if catalogue.get("recipe") != view.state["recipe"]:
                    raise CbirError("the index was rebuilt during the search: search again")
                rows = catalogue.records_by_id([entry.id for entry in catalogue.entries(after, _PICTURES_A_READ)])
            if not rows:
                return
            yield from rows.items()
            after = max(rows)


def _listed(places: Places) -> Sequence[PathName]:
    return [places] if isinstance(places, str | os.PathLike) else list(places)


def _named(option: str, places: Places) -> str:
    return " ".join([option, *map(str, _listed(places)[:3])])


def _identity(recipe: Recipe) -> dict[str, Any]:
    """What gives a stored feature its meaning. How features are selected does not."""
    features, version = recipe.settings.features, recipe.extractor.version
    return {"features": features, "extractor": version, "vocabulary": recipe.vocabulary.digest}


def _misfit(details: dict[str, Any], recipe: Recipe) -> str | None:
    needs, has = details["needs"], _identity(recipe)
    if needs["features"] != has["features"]:
        return f"it was trained on {needs['features']} features, and the index now has {has['features']}"
    return next(
        (f"it was trained with another {part} than the index has" for part in has if needs[part] != has[part]), None
    )


def _require_fit(name: str, details: dict[str, Any], recipe: Recipe) -> None:
    if reason := _misfit(details, recipe):
        raise CbirError(f"the object model {name!r} does not fit the index, as {reason}: train it again")


def _locate(model: ObjectModel, features: np.ndarray, view: View, threshold: float) -> np.ndarray | None:
    counted = features[salient(features, threshold)]
    return best_box(counted["place"], model.margins(counted, view.recipe.vocabulary))


def _sighting(entry: Entry, score: float, box: np.ndarray | None, view: View) -> Sighting:
    region = None
    if box is not None:
        x1, y1, x2, y2 = (box * (*entry.size, *entry.size)).round(1).tolist()
        region = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    return Sighting(entry.path, round(score, 6), region, *entry.size, view.scope.relative(entry.path), entry.id)
