"""Category models: `index.categories`."""

# Without it, `list` in an annotation would name the method.
from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from cbir.classify.categories import CategoryModel
from cbir.classify.histograms import CategoryRecipe
from cbir.classify.labelled import read_classes, train_categories
from cbir.classify.predicting import Prediction, predict, predict_each, predict_stored
from cbir.classify.validation import Confusion
from cbir.core.arguments import as_paths, require_type
from cbir.core.errors import CbirError, UsageError
from cbir.core.progress import Progress, silent
from cbir.core.trust import trust
from cbir.core.types import PathName, Skipped
from cbir.describe.features import get_extractor
from cbir.describe.saliency import custom
from cbir.indexing.models import with_model
from cbir.media.sources import Source
from cbir.store.folder import Store
from cbir.store.models import ModelStore, require_name
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread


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


class Categories:
    """A model has its own recipe and words, and reads the pictures itself unless the index holds their embeddings."""

    def __init__(self, store: Store) -> None:
        self._store, self._models = store, ModelStore(store, "category")

    def train(
        self,
        name: str,
        folder: PathName,
        recipe: CategoryRecipe | None = None,
        *,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> CategoryReport:
        """Learn a class from each subfolder, in place of any model of that name.

        With no `recipe`, it learns from the embeddings of the index's neural model, if that has one.
        """
        require_name(name)
        require_type("recipe", recipe, CategoryRecipe | None, "a cbir.CategoryRecipe")
        own = self._store.catalogue.settings()
        recipe = recipe or CategoryRecipe(model=own.model, patches=own.patches)
        recipe.check()
        if recipe.embedding:
            recipe = replace(recipe, model=with_model(recipe.embedding, None, None, progress).model)
        reader = BatchReader(workers, progress)
        with self._store.locked(), one_thread():
            labels = read_classes(folder, reader)
            model, confusion = train_categories(labels, recipe, reader)
            summary = {"labels": model.labels, "pictures": len(labels), "accuracy": round(confusion.accuracy, 4)}
            details = {"summary": summary, "recipe": asdict(recipe), "extractors": _versions(recipe)}
            replaced = self._models.put(name, model.to_bytes(), details)
            stored = _info(name, self._models.details()[name])
        return CategoryReport(**vars(stored), confusion=confusion, replaced=replaced, skipped=reader.skipped)

    def predict(self, name: str, image: Source, *, saliency: str | None = None) -> Prediction:
        """Label a file, its bytes, a PIL image, or an RGB or grey array.

        A model that was trained with a module:function runs it only if `saliency` names it again.
        """
        return predict(self._load(name, saliency), image)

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
        model, reader = self._load(name, saliency), BatchReader(workers, progress)
        if paths is None:
            paths = sorted(self._store.files.stats())
            if not paths:
                raise CbirError(
                    f"the index in {self._store.folder} holds no pictures that are files: name the pictures to label"
                )
            own = self._store.catalogue.settings()
            if model.recipe.embedding and model.recipe.embedding.embeds_as(own) and not own.compact:
                return predict_stored(model, self._store.catalogue)
        return predict_each(model, as_paths(paths), reader)

    def list(self) -> list[CategoryInfo]:
        return [_info(name, details) for name, details in self._models.details().items()]

    def delete(self, name: str) -> None:
        self._models.delete(name)

    def _load(self, name: str, saliency: str | None) -> CategoryModel:
        data, details = self._models.get(name)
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
            trust(saliency)
        custom.require_trusted(model.recipe.saliency)
        return model


_unpacked = functools.lru_cache(maxsize=2)(CategoryModel.from_bytes)


def _versions(recipe: CategoryRecipe) -> list[int]:
    return [get_extractor(settings.features).version for settings in recipe.channels]


def _info(name: str, details: dict[str, Any]) -> CategoryInfo:
    return CategoryInfo(name, **details["summary"], recipe=CategoryRecipe(**details["recipe"]), bytes=details["bytes"])
