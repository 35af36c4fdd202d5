"""The size that an index would have at each saliency threshold, quickly and from a sample."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbir.core.errors import PictureError
from cbir.describe.extraction import extract
from cbir.describe.selection import survives
from cbir.indexing.reading import pruned_parts
from cbir.media.images import load_picture
from cbir.store.rows import NewPicture
from cbir.store.size_model import SizeModel
from cbir.store.view import View

_SAMPLED_RECORDS = 400
_SAMPLED_PICTURES = 24
_PREDICTIONS = 6  # the sizes between them follow from the number of features


def projected_bytes(view: View, thresholds: Sequence[float]) -> list[int | None]:
    """Below the index's own threshold the features are gone, so that takes the files; None if all are offline."""
    settings, catalogue = view.recipe.settings, view.store.catalogue
    heads = catalogue.head_ids()
    most = max(1, _SAMPLED_RECORDS * len(heads) // max(1, len(view.snapshot)))
    stored, fresh = list(catalogue.stored(_spread(heads, most))), []
    files = [picture for picture in stored if isinstance(picture.key, str)]
    for picture in _spread(files, _SAMPLED_PICTURES) if settings.threshold else ():
        with contextlib.suppress(PictureError):
            loosest = replace(view.recipe, settings=replace(settings, threshold=0.0))
            fresh.append(picture._replace(record=extract(load_picture(str(picture.key)), loosest), others=()))
    below = [threshold for threshold in thresholds if threshold < settings.threshold]
    return [*_sizes(view, fresh, below), *_sizes(view, stored, thresholds[len(below) :])]


def _sizes(view: View, sample: Sequence[NewPicture], thresholds: Sequence[float]) -> list[int | None]:
    """The model's sizes, scaled so that it is right at the index's own threshold."""
    if not (sample and thresholds):
        return [None] * len(thresholds)
    own = view.recipe.settings
    cuts = [own, *(replace(own, threshold=threshold) for threshold in thresholds)]
    records = [part.record for picture in sample for part in picture.parts]
    ranks = np.concatenate([record.ranks for record in records])
    saliency = np.concatenate([record.features["saliency"] for record in records])
    features = np.array([np.count_nonzero(survives(ranks, saliency, cut)) for cut in cuts])
    levels = np.linspace(features.min(), features.max(), _PREDICTIONS)
    predicted = sorted({int(np.abs(features - level).argmin()) for level in levels}, key=features.__getitem__)
    pictures = int(view.snapshot.live.sum())
    with contextlib.closing(SizeModel(view.store)) as model:
        known = [model.predict([pruned_parts(each, cuts[i]) for each in sample], pictures, own) for i in predicted]
    sizes = np.interp(features, features[predicted], known)
    return [round(size) for size in sizes[1:] * view.store.size() / sizes[0]]


def _spread[T](items: list[T], most: int) -> list[T]:
    return items[:: len(items) // most + 1]
