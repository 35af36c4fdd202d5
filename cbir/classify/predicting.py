"""Label pictures with a category model."""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from cbir.classify.categories import CategoryModel
from cbir.core.records import EMBEDDING
from cbir.describe.extraction import noise_picture
from cbir.media.images import load_picture
from cbir.media.scan import files_by_place
from cbir.media.sources import Source, source_name
from cbir.store.catalogue import Catalogue
from cbir.workers.batch import BatchReader

_PICTURES_A_READ = 500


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


def predict(model: CategoryModel, image: Source) -> Prediction:
    path = source_name(image) if isinstance(image, str | os.PathLike) else None
    return _prediction(model, path, model.margins(load_picture(image).pixels))


def predict_stored(model: CategoryModel, catalogue: Catalogue) -> Iterator[Prediction]:
    """For each indexed file's first picture, from the embedding that the index holds. No file is read."""
    entries = sorted(catalogue.files(), key=lambda entry: entry.path)
    for some in itertools.batched(entries, _PICTURES_A_READ, strict=False):
        records = catalogue.records_by_id([entry.id for entry in some])
        for entry in some:
            if (record := records.get(entry.id)) and EMBEDDING in record.descriptors:
                embedding = record.descriptors[EMBEDDING].astype(np.float32)
                yield _prediction(model, entry.path, model.svm.margins(embedding[None])[0])


def _prediction(model: CategoryModel, path: str | None, margins: np.ndarray) -> Prediction:
    scores = {model.labels[number]: round(float(margins[number]), 4) for number in np.argsort(-margins, kind="stable")}
    label, score = next(iter(scores.items()))
    return Prediction(path, label, score, scores)


def predict_each(model: CategoryModel, paths: Sequence[str], reader: BatchReader) -> Iterator[Prediction]:
    """For each file, and each picture in each folder."""
    predict(model, noise_picture().pixels)  # compiles before the workers start
    for path, prediction, error in reader.answers(partial(predict, model), files_by_place(paths), "Labelling"):
        yield prediction or Prediction(path, error=error)
