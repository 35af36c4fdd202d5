"""The size that an index would have at each saliency threshold, quickly and from a sample."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cbir.core.errors import PictureError
from cbir.core.records import Record
from cbir.describe.extraction import extract, pruned
from cbir.describe.selection import survives
from cbir.media.images import load_picture
from cbir.store.size_model import SizeModel
from cbir.store.view import View

T = TypeVar("T")

_SAMPLED_RECORDS = 400
_SAMPLED_PICTURES = 24
_PREDICTIONS = 6  # the sizes between them follow from the number of features


def projected_bytes(view: View, thresholds: Sequence[float]) -> list[int | None]:
    """Below the index's own threshold the features are gone, so that takes the files; None if all are offline."""
    settings, catalogue = view.recipe.settings, view.store.catalogue
    ids = view.snapshot.ids[view.snapshot.live].tolist()
    entries = catalogue.entries_by_id(_spread(ids, _SAMPLED_RECORDS))
    records = catalogue.records_by_id(list(entries))
    stored = [(entries[id_].path, record) for id_, record in records.items()]
    fresh = []
    for path, _ in _spread(stored, _SAMPLED_PICTURES) if settings.threshold else ():
        with contextlib.suppress(PictureError):
            loosest = replace(view.recipe, settings=replace(settings, threshold=0.0))
            fresh.append((path, extract(load_picture(path), loosest)))
    below = [threshold for threshold in thresholds if threshold < settings.threshold]
    return [*_sizes(view, fresh, below), *_sizes(view, stored, thresholds[len(below) :])]


def _sizes(view: View, sample: Sequence[tuple[str, Record]], thresholds: Sequence[float]) -> list[int | None]:
    """The model's sizes, scaled so that it is right at the index's own threshold."""
    if not (sample and thresholds):
        return [None] * len(thresholds)
    own = view.recipe.settings
    cuts = [own, *(replace(own, threshold=threshold) for threshold in thresholds)]
    ranks = np.concatenate([record.ranks for _, record in sample])
    saliency = np.concatenate([record.features["saliency"] for _, record in sample])
    features = np.array([np.count_nonzero(survives(ranks, saliency, cut)) for cut in cuts])
    levels = np.linspace(features.min(), features.max(), _PREDICTIONS)
    predicted = sorted({int(np.abs(features - level).argmin()) for level in levels}, key=features.__getitem__)
    pictures = int(view.snapshot.live.sum())
    with contextlib.closing(SizeModel(view.store)) as model:
        known = [model.predict([(key, pruned(r, cuts[i])) for key, r in sample], pictures, own) for i in predicted]
    sizes = np.interp(features, features[predicted], known)
    return [round(size) for size in sizes[1:] * view.store.size() / sizes[0]]


def _spread(items: list[T], most: int) -> list[T]:
    return items[:: len(items) // most + 1]
