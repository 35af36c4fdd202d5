"""Object models: `index.objects`."""

# Without it, `list` in an annotation would name the method.
from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cbir.classify.examples import ExampleLoader, files_in, read_boxes
from cbir.classify.finding import Sighting, StoredObject, feature_identity, misfit
from cbir.classify.objects import ObjectModel, train_object
from cbir.classify.validation import Confusion
from cbir.core.arguments import as_path, as_paths, require_count, require_fraction
from cbir.core.interface import option
from cbir.core.progress import Progress, silent
from cbir.core.types import PathName, Skipped
from cbir.media.scan import list_files
from cbir.search.searcher import Focus, Searcher
from cbir.store.folder import Store
from cbir.store.models import ModelStore, require_name
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread

Places = PathName | Sequence[PathName]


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


class Objects:
    def __init__(self, store: Store, searcher: Searcher) -> None:
        self._store, self._searcher, self._models = store, searcher, ModelStore(store, "object")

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
        reader = BatchReader(workers, progress)
        positive_paths = files_in(as_paths(positive))
        rows = read_boxes(as_path(boxes), name, positive_paths) if boxes and positive_paths else {}
        negative_paths = files_in(as_paths(negative), list_files(as_paths(positive))) if negative else []
        with self._store.locked(), one_thread():
            recipe = self._searcher.view().recipe
            loader = ExampleLoader(recipe, reader, as_stored=not negative)
            positives = loader.positives(positive_paths, rows, _named("positive", positive))
            if negative:
                negatives = loader.negatives(negative_paths, _named("negative", negative) + ", less the positives,")
            else:
                negatives = loader.drawn_negatives(self._store, positives)
            model, validation = train_object(positives + negatives, recipe)
            data, auc = model.to_bytes(), round(validation.auc, 4)
            summary = {"positives": len(positives), "negatives": len(negatives), "threshold": model.threshold}
            replaced = self._models.put(
                name, data, {"summary": summary | {"auc": auc}, "needs": feature_identity(recipe)}
            )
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
        return self._stored(name).find(self._searcher.view(), top, threshold, progress)

    def load(self, name: str) -> ObjectModel:
        """The model, which is refused unless it fits the index's features."""
        stored = self._stored(name)
        stored.require_fit(self._searcher.view().recipe)
        return stored.model

    def votes(self, name: str, descriptors: np.ndarray) -> np.ndarray:
        """A margin for each descriptor of the index's extractor: positive on the object."""
        return self._stored(name).votes(descriptors, self._searcher.view().recipe)

    def focus(self, name: str) -> Focus:
        """Narrows a query to the features that lie on the object."""
        return self._stored(name).narrow

    def list(self) -> list[ObjectInfo]:
        return [
            ObjectInfo(
                name,
                **details["summary"],
                bytes=details["bytes"],
                misfit=misfit(details["needs"], self._searcher.view().recipe),
            )
            for name, details in self._models.details().items()
        ]

    def delete(self, name: str) -> None:
        self._models.delete(name)

    def _stored(self, name: str) -> StoredObject:
        data, details = self._models.get(name)
        return StoredObject(name, ObjectModel.from_bytes(data), details["needs"])


def _named(parameter: str, places: Places) -> str:
    return " ".join([option(parameter), *as_paths(places)[:3]])
