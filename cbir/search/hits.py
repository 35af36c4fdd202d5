"""From ranked slots to results, in the pixels of the pictures that the user knows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbir.core.types import Box
from cbir.media.scope import Scope
from cbir.search.results import Result
from cbir.search.verification import Fit
from cbir.store.rows import Entry
from cbir.store.view import View


class Hit(NamedTuple):
    slot: int
    score: float
    fit: Fit | None = None
    confidence: float | None = None


def results_of(hits: Sequence[Hit], view: View, box: Box) -> list[Result]:
    """Less those that have been removed since the view was taken. `box` is the part of the query that was used."""
    catalogue, ids = view.store.catalogue, [int(view.snapshot.ids[hit.slot]) for hit in hits]
    tiles = catalogue.tiles(ids) if view.layout else {}
    wholes = [tiles[id_][0] if id_ in tiles else id_ for id_ in ids]
    entries = catalogue.entries_by_id(wholes)
    return [
        _result(hit, entries[whole], tiles[id_][1].tile if id_ in tiles else None, box, view.state.scope)
        for hit, id_, whole in zip(hits, ids, wholes, strict=True)
        if whole in entries
    ]


def _result(hit: Hit, entry: Entry, tile: Box | None, box: Box, scope: Scope) -> Result:
    fit, region, matches = hit.fit, None, np.empty((0, 4))
    if fit:
        described = tile or (0, 0, *entry.size)
        region = [(x, y) for x, y in (_in_pixels(fit.corners(), described).round(1) + 0).tolist()]  # + 0 turns -0 to 0
        matches = np.hstack([_in_pixels(fit.query_points, box), _in_pixels(fit.picture_points, described)])
    return Result(
        path=entry.path or None,
        score=round(hit.score, 6),
        verified=fit is not None,
        inliers=len(matches),
        region=region,
        mirrored=fit is not None and fit.is_mirrored,
        width=entry.size[0],
        height=entry.size[1],
        relative_path=scope.relative(entry.path) if entry.path else None,
        id=entry.id,
        matches=matches,
        confidence=hit.confidence,
        key=entry.key,
        metadata=entry.metadata,
        taken=entry.taken,
        page=entry.page,
        time=entry.time,
    )


def _in_pixels(fractions: np.ndarray, box: Box) -> np.ndarray:
    return fractions * (box[2] - box[0], box[3] - box[1]) + box[:2]
