"""Propose pairs from the stored local features. They find crops, turns and padding as well as plain copies."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cbir.core.errors import PictureError
from cbir.core.geometry import COARSE_POSITION_STEPS
from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.describe.extraction import choose_features
from cbir.describe.query import QueryFeatures, mirrored_features, query_features
from cbir.describe.recipe import Recipe
from cbir.duplicates import transforms
from cbir.media.images import load_picture
from cbir.search.lookup import budgeted_search
from cbir.search.scores import best_slots
from cbir.search.searcher import Searcher
from cbir.search.verification import Fit, verify
from cbir.search.votes import cast_sparse_votes
from cbir.store.view import View

Eligible = Callable[[np.ndarray], np.ndarray]
"""Slots → whether each may be proposed."""

_MOST_FEATURES, _MIRRORED_FEATURES = 512, 256
_SHORTLIST, _MIRRORED_SHORTLIST, _MOST_PROPOSED = 6, 2, 3
_EFFORT = 0.1  # in a large collection; a copy shares so many features that a few words find it
_FEW_FEATURES = 256  # two samples of fewer share too few, so one side's features are then taken from its file
_FEWEST_INLIERS, _LEAST_SUPPORT = 4, 11.0  # less than a search asks, as the pixels have the last word

# What an editor can do to a picture, unlike a second photo of its scene.
_MOST_SHEAR = 0.03
_MOST_ERROR = 0.003  # the inliers' median, as a fraction of the outer picture's side
_MOST_COARSE_ERROR = _MOST_ERROR + 0.5 / COARSE_POSITION_STEPS
_LEAST_INSIDE = 0.75
_LEAST_SHARE = 0.04  # of the outer frame; anything smaller is more likely a logo than a crop


@dataclass(frozen=True, eq=False)
class FeatureSearch:
    """A job for the workers, which open the index for themselves."""

    searcher: Searcher
    ids: np.ndarray
    """Those of the pictures that may be proposed, in order."""
    folders: np.ndarray
    """For each of those, a bit for each folder that it is in. A pair has to span two. All 0 if that is not asked."""

    def __call__(self, ids: Sequence[int]) -> list[tuple[int, int, np.ndarray]]:
        """For these pictures: the id, another's, and the transform from the one into the other."""
        view, proposals = self.searcher.view(), []
        entries = view.store.catalogue.entries_by_id(ids)
        for id_, record in view.store.catalogue.records_by_id(list(entries), view.state.encoding).items():
            eligible = partial(self._may_pair, id_, view.snapshot.ids)
            fits = sorted(_fits(record, entries[id_].path, view, eligible), key=lambda found: -found[1].support)
            best = list(dict(fits))[:_MOST_PROPOSED]
            proposals += [
                (id_, int(view.snapshot.ids[slot]), transforms.from_affine(fit.affine))
                for slot, fit in fits
                if slot in best
            ]
        return proposals

    def _may_pair(self, id_: int, ids: np.ndarray, slots: np.ndarray) -> np.ndarray:
        others, own_folders = ids[slots], self.folders[np.searchsorted(self.ids, id_)]
        position = np.searchsorted(self.ids, others).clip(max=len(self.ids) - 1)
        may_pair = (self.ids[position] == others) & (others != id_)
        return may_pair & spans_folders(own_folders, self.folders[position]) if own_folders else may_pair


def spans_folders(first: np.ndarray | int, second: np.ndarray | int) -> np.ndarray:
    return np.bitwise_or(first, second) == 0b11


def _fits(record: Record, path: str, view: View, eligible: Eligible) -> list[tuple[int, Fit]]:
    """A slot can come twice: a symmetric thing, such as a face or a chair, fits both straight and mirrored."""
    if len(record.features) < _FEWEST_INLIERS:
        return []
    features, mirrored = _features(record, path, view.recipe)
    flipped = _search(mirrored, record.size, view, eligible, _MIRRORED_SHORTLIST) if mirrored else {}
    straight = _search(features, record.size, view, eligible, _SHORTLIST)
    return [*straight.items(), *((slot, fit.mirrored()) for slot, fit in flipped.items())]


def _features(record: Record, path: str, recipe: Recipe) -> tuple[QueryFeatures, QueryFeatures | None]:
    """To search with: as they are, and mirrored."""
    settings, count = recipe.settings, len(record.features)
    if count < _FEW_FEATURES and (count == settings.max_features or settings.threshold):
        with contextlib.suppress(PictureError):
            plain = Settings(settings.features, "uniform", max_features=_MOST_FEATURES)
            descriptors, geometry = choose_features(load_picture(path).pixels, plain).describe()
            return query_features(descriptors, geometry, recipe), mirrored_features(descriptors, geometry, recipe)
    first = record.features[:_MIRRORED_FEATURES]
    descriptors = recipe.vocabulary.reconstruct(first["word"], first["signature"])
    return QueryFeatures.of(record.features[:_MOST_FEATURES]), mirrored_features(descriptors, first["geometry"], recipe)


def _search(
    features: QueryFeatures, size: tuple[int, int], view: View, eligible: Eligible, count: int
) -> dict[int, Fit]:
    snapshot = view.snapshot
    hits = budgeted_search(features, snapshot, _EFFORT)
    hits = hits.subset(eligible(hits.slot))
    slots, matches = cast_sparse_votes(hits, features, view.recipe.vocabulary.idf, snapshot.feature_counts)
    best = best_slots(matches.votes, count, matches.votes > 0)
    fits = verify(matches, slots[best], features.geometry, size, snapshot, best)
    most_error = _MOST_COARSE_ERROR if view.recipe.settings.compact else _MOST_ERROR
    return {
        slot: fit
        for slot, fit in fits.items()
        if (fit.verified or (fit.inliers >= _FEWEST_INLIERS and _LEAST_SUPPORT <= fit.support < fit.needed))
        and _could_be_an_edit(fit, size, snapshot.sizes[slot], most_error)
    }


def _could_be_an_edit(fit: Fit, size: tuple[int, int], other_size: Sequence[int], most_error: float) -> bool:
    """The pixels decide, but reading them for every other view of an object would take most of the time."""
    transform = transforms.from_affine(fit.affine)
    area = transforms.area_ratio(transform)
    into_outer = transform if area < 1 else np.linalg.inv(transform)
    if min(area, 1 / area) < _LEAST_SHARE or transforms.share_inside(into_outer) < _LEAST_INSIDE:
        return False
    across, down = transforms.in_pixels(transform, size, other_size)[:2, :2].T
    shear = abs(across @ down) / np.linalg.norm(across) / np.linalg.norm(down)
    errors = np.linalg.norm(transforms.apply(transform, fit.query_points) - fit.picture_points, axis=1)
    slack = 1 + 10 / fit.inliers  # few inliers give a rough fit
    return bool(shear < _MOST_SHEAR * slack and np.median(errors) / max(1, np.sqrt(area)) < most_error)
