"""What each position of the threshold slider keeps: of one picture's features, and of the whole index."""

import contextlib
import functools
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from cbir.api.index import Index
from cbir.core.errors import PictureError
from cbir.core.records import FEATURE
from cbir.core.settings import Settings
from cbir.describe.extraction import Selection, choose_features
from cbir.describe.saliency import get_measure
from cbir.describe.saliency.base import scaled_scores
from cbir.describe.selection import survives
from cbir.media.images import Picture, Source, load_picture
from cbir.report.thumbnails import data_url, encode
from cbir.search.searcher import View
from cbir.store.segment import POSTING_BYTES

THRESHOLDS = [step / 100 for step in range(101)]

_SAMPLED_RECORDS = 400
_SAMPLED_PICTURES = 24


def threshold_preview(index: Index, source: Source) -> dict[str, Any]:
    view, picture = index.searcher.view(), load_picture(source)
    settings, selection = view.recipe.settings, _without_threshold(picture, view)
    keypoints, zoom = selection.candidates.keypoints, picture.size[0] / picture.pixels.shape[1]
    last_kept = np.full(len(keypoints), -1)
    last_kept[selection.rows] = _kept(selection.ranks, selection.saliency[selection.rows], settings).sum(axis=0) - 1
    places = (np.column_stack([keypoints.xy, keypoints.scale]).astype(float) * zoom).round(1).tolist()
    return {
        "threshold": settings.threshold,
        "saliency": _saliency_map(selection, settings),
        "features": [
            [*place, step / 100 if step >= 0 else None] for place, step in zip(places, last_kept, strict=True)
        ],
        "bytes": index.store.size(),
        "projected_bytes": projected_bytes(index, view),
    }


@functools.lru_cache(maxsize=1)
def projected_bytes(index: Index, view: View) -> list[int | None]:
    """The index's size at each threshold, from an even sample of its pictures.

    Below the index's own threshold the features are gone, so that takes the files; None if all are offline.
    """
    settings, ids = view.recipe.settings, view.snapshot.ids[view.snapshot.live].tolist()
    with index.store.reading() as catalogue:
        records = catalogue.records_by_id(_spread(ids, _SAMPLED_RECORDS)).values()
        entries = catalogue.entries_by_id(_spread(ids, _SAMPLED_PICTURES)).values() if settings.threshold else ()
        features = catalogue.totals()[1]
    shares = _shares([(record.ranks, record.features["saliency"]) for record in records], settings)
    fresh = []
    for entry in entries:
        with contextlib.suppress(PictureError):
            selection = _without_threshold(load_picture(entry.path), view)
            fresh.append((selection.ranks, selection.saliency[selection.rows]))
    shares = np.where(np.less(THRESHOLDS, settings.threshold), _shares(fresh, settings), shares)
    sizes = index.store.size() + (shares - 1) * features * (FEATURE.itemsize + POSTING_BYTES)
    return [None if np.isnan(size) else round(size) for size in sizes]


def _without_threshold(picture: Picture, view: View) -> Selection:
    return choose_features(picture.pixels, replace(view.recipe.settings, threshold=0.0), view.recipe.statistics)


def _kept(ranks: np.ndarray, saliency: np.ndarray, settings: Settings) -> np.ndarray:
    """Thresholds × features."""
    return np.array([survives(ranks, saliency, replace(settings, threshold=t)) for t in THRESHOLDS])


def _shares(pictures: list[tuple[np.ndarray, np.ndarray]], settings: Settings) -> np.ndarray:
    """The features kept at each threshold, over those kept at the index's own."""
    if not pictures:
        return np.full(len(THRESHOLDS), np.nan)
    ranks, saliency = map(np.concatenate, zip(*pictures, strict=True))
    return _kept(ranks, saliency, settings).sum(axis=1) / max(survives(ranks, saliency, settings).sum(), 1)


def _spread(ids: list[int], most: int) -> list[int]:
    return ids[:: len(ids) // most + 1]


def _saliency_map(selection: Selection, settings: Settings) -> str | None:
    from cbir.report.overlay import heat_map  # loads matplotlib, which a search has no use for

    if not len(candidates := selection.candidates):
        return None
    scores = scaled_scores(candidates, get_measure(settings.saliency))
    heat = np.nan_to_num(heat_map(candidates.keypoints.xy, scores, *candidates.pixels.shape[1::-1]))
    return data_url(encode(Image.fromarray(np.rint(heat * 255).astype(np.uint8)), "PNG"), "png")
