"""What each position of the threshold slider keeps: of one picture's features, and of the whole index."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from cbir.api.index import Index
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.trust import is_custom, trusted_names
from cbir.describe.extraction import Selection, choose_before_threshold
from cbir.media.images import load_picture
from cbir.media.sources import Source
from cbir.media.thumbnails import data_url, encode
from cbir.store.view import View
from cbir.tuning.projection import projected_bytes

THRESHOLDS = [step / 100 for step in range(101)]


def threshold_preview(index: Index, source: Source) -> dict[str, Any]:
    view, picture = index.searcher.view(), load_picture(source)
    settings = view.recipe.settings
    if is_custom(settings.saliency) and settings.saliency not in trusted_names():
        raise UsageError(
            "the index's saliency measure is code from outside cbir: to preview it, and if you trust it, "
            f"start the server with {option('saliency', settings.saliency)}"
        )
    if None in (sizes := _projected_bytes(view)):
        _projected_bytes.cache_clear()  # the files may be back by the next request
    selection = choose_before_threshold(picture.pixels, settings, view.recipe.statistics)
    keypoints, zoom = selection.candidates.keypoints, picture.size[0] / picture.pixels.shape[1]
    highest = np.full(len(keypoints), None)
    for threshold in THRESHOLDS:
        highest[selection.kept_at(replace(settings, threshold=threshold))] = threshold
    circles = (np.column_stack([keypoints.xy, keypoints.scale]).astype(float) * zoom).round(1).tolist()
    return {
        **{name: getattr(settings, name) for name in ("threshold", "max_features", "min_features")},
        "saliency": _saliency_map(selection, settings.saliency),
        "features": [[*circle, threshold] for circle, threshold in zip(circles, highest, strict=True)],
        "bytes": index.store.size(),
        "projected_bytes": sizes,
    }


@functools.lru_cache(maxsize=1)
def _projected_bytes(view: View) -> list[int | None]:
    return projected_bytes(view, THRESHOLDS)


def _saliency_map(selection: Selection, measure: str) -> str | None:
    from cbir.report.overlay import heat_map  # loads matplotlib, which a search has no use for

    if not len(candidates := selection.candidates):
        return None
    heat = np.nan_to_num(heat_map(candidates.keypoints.xy, selection.scores(measure), *candidates.pixels.shape[1::-1]))
    return data_url(encode(Image.fromarray(np.rint(heat * 255).astype(np.uint8)), "PNG"), "png")
