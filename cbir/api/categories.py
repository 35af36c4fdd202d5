"""Category models: `index.categories`."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from cbir.classify.categories import CategoryModel
from cbir.classify.histograms import CategoryRecipe
from cbir.classify.labelled import read_classes, train_categories
from cbir.classify.reading import Reader
from cbir.classify.shelf import Shelf, require_name
from cbir.classify.validation import Confusion
from cbir.core.errors import CbirError, PictureError, UsageError
from cbir.core.progress import Progress, silent, tracked
from cbir.core.types import PathName, Skipped
from cbir.describe.features import get_extractor
from cbir.describe.saliency import custom
from cbir.media.images import Source, is_bystander, load_picture, source_name
from cbir.media.scan import list_files
from cbir.store.folder import Store
from cbir.workers.pool import Workers, one_thread


@dataclass(frozen=True)
class CategoryInfo:
    name: str
    labels: list[str]
    pictures: int
    accuracy: float
    """On held-out pictures."""
    recipe: CategoryRecipe
    bytes: int


@dataclass(frozen=True)
class CategoryReport(CategoryInfo):
    """What training did."""

    confusion: Confusion
    replaced: bool
    skipped: list[Skipped]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Prediction:
    path: str | None
    """If the picture was a file."""
    label: str | None = None
    score: float | None = None
    """The label's margin: about 1 for a typical picture of its class, and below 0 if no class clearly fits."""
    scores: dict[str, float] = field(default_factory=dict)
    """Every label's margin, best first."""
    error: str | None = None
    """In a batch, why this picture has no label."""

    def to_dict(self) -> dict[str, Any]:
        if self.error:
            return {"path": self.path, "error": self.error}
        return {"path": self.path, "label": self.label, "score": self.score, "scores": self.scores}


class Categories:
    """A model has its own recipe and words, and reads the pictures itself. The index only keeps it."""

    def __init__(self, store: Store) -> None:
        self._store, self._shelf = store, Shelf(store, "category")

    def train(
        self,
        name: str,
        folder: PathName,
        recipe: CategoryRecipe | None = None,
        *,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> CategoryReport:
        """Learn a class from each subfolder, in place of any model of that name."""
        require_name(name)
        (recipe := recipe or CategoryRecipe()).check()
        reader = Reader(Workers(workers), progress)
        with self._store.locked(), one_thread():
            labels = read_classes(folder, reader)
            model, confusion = train_categories(labels, recipe, reader)
            summary = {"labels": model.labels, "pictures": len(labels), "accuracy": round(confusion.accuracy, 4)}
            details = {"summary": summary, "recipe": asdict(recipe), "extractors": _versions(recipe)}
            replaced = self._shelf.put(name, model.to_bytes(), details)
            stored = _info(name, self._shelf.details()[name])
        return CategoryReport(**vars(stored), confusion=confusion, replaced=replaced, skipped=reader.skipped)

    def predict(self, name: str, image: Source, *, saliency: str | None = None) -> Prediction:
        """Label a file, its bytes, a PIL image, or an RGB or grey array.

        A model that was trained with a module:function runs it only if `saliency` names it again.
        """
        return _predict(self._load(name, saliency), image)

    def predict_many(
        self,
        name: str,
        paths: Iterable[PathName] | None = None,
        *,
        saliency: str | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Iterator[Prediction]:
        """Label each file, and each picture in each folder; with no paths, every indexed picture.

        A picture that cannot be read gets a prediction with an `error`.
        """
        model, pool = self._load(name, saliency), Workers(workers)
        if paths is None:
            with self._store.reading() as catalogue:
                paths = sorted(catalogue.stats())
            if not paths:
                raise CbirError(f"the index in {self._store.folder} holds no pictures: name the pictures to label")
        named = [os.path.abspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        return _predict_each(model, named, pool, progress)

    def list(self) -> list[CategoryInfo]:
        return [_info(name, details) for name, details in self._shelf.details().items()]

    def delete(self, name: str) -> None:
        self._shelf.delete(name)

    def _load(self, name: str, saliency: str | None) -> CategoryModel:
        data, details = self._shelf.get(name)
        model = _unpacked(data)
        if details["extractors"] != _versions(model.recipe):
            raise CbirError(
                f"the category model {name!r} was trained with another version of its features: train it again"
            )
        if saliency not in (None, model.recipe.saliency):
            raise UsageError(
                f"the model {name!r} samples by {model.recipe.saliency}, not {saliency}: name that, or none"
            )
        if saliency:
            custom.trust(saliency)
        custom.require_trusted(model.recipe.saliency)
        return model


_unpacked = functools.lru_cache(maxsize=2)(CategoryModel.from_bytes)


def _versions(recipe: CategoryRecipe) -> list[int]:
    return [get_extractor(kind).version for kind in recipe.features]


def _info(name: str, details: dict[str, Any]) -> CategoryInfo:
    return CategoryInfo(name, **details["summary"], recipe=CategoryRecipe(**details["recipe"]), bytes=details["bytes"])


def _predict(model: CategoryModel, image: Source) -> Prediction:
    margins = model.margins(load_picture(image).pixels)
    scores = {model.labels[number]: round(float(margins[number]), 4) for number in np.argsort(-margins, kind="stable")}
    label, score = next(iter(scores.items()))
    return Prediction(source_name(image) if isinstance(image, str | os.PathLike) else None, label, score, scores)


def _predict_each(model: CategoryModel, named: list[str], workers: Workers, progress: Progress) -> Iterator[Prediction]:
    files = [(place, file) for place in named for file in (list_files([place]) if os.path.isdir(place) else [place])]
    _predict(model, np.zeros((32, 32), np.uint8))  # compiles before the workers start
    outcomes = workers.map(functools.partial(_predict, model), [file for _, file in files])
    answered = set()
    for (file, outcome), (place, _) in zip(tracked(outcomes, len(files), "Labelling", progress), files, strict=True):
        if not isinstance(outcome, PictureError):
            yield outcome
        elif file == place or not is_bystander(outcome):
            yield Prediction(file, error=str(outcome))
        else:
            continue
        answered.add(place)
    for place in named:
        if place not in answered:
            yield Prediction(place, error=f"no pictures in {place}: name a picture, or a folder that holds some")
