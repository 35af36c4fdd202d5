"""Judge a search for the same kind of thing with no labels: the model's own nearest neighbours stand in for them."""

import functools
from collections.abc import Sequence
from functools import partial

import numpy as np

from cbir.core.records import EMBEDDING
from cbir.core.settings import Effort, Settings
from cbir.describe.descriptors import DESCRIPTORS
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.extraction import embed
from cbir.describe.query import query_patches
from cbir.media.images import load_picture
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader

_NEAREST = 10


def agreement(scores: np.ndarray, reference: np.ndarray, own: Sequence[int]) -> np.ndarray:
    """For each query, the share of its first five pictures that are among the reference's first ten.

    Both are queries × pictures, and `own` has each query's own picture. A small collection counts fewer.
    """
    depth = min(_NEAREST, max(2, scores.shape[1] // 4))
    is_own = np.arange(scores.shape[1]) == np.array(own)[:, None]
    found, wanted = (np.argsort(np.where(is_own, np.inf, -each), axis=1) for each in (scores, reference))
    return (found[:, : depth // 2, None] == wanted[:, None, :depth]).any(axis=2).mean(axis=1)


class Neighbours:
    """The reference is the pool's loosest setting, asked with the pictures at `paths`."""

    def __init__(self, pool: Pool, paths: Sequence[str], reader: BatchReader) -> None:
        self._pool, self._paths, self._reader = pool, paths, reader
        self._slots, self._loosest = {path: slot for slot, path in enumerate(pool.paths)}, pool.recipes[0].settings
        self._queries = functools.cache(self._embed)

    def kept(self, settings: Settings, effort: Effort) -> dict[str, float]:
        """Each query's agreement with the reference, by its path."""
        paths, queries = self._queries(query_patches(self._loosest, effort))
        own, exact = [self._slots[path] for path in paths], self._stored(self._loosest, EMBEDDING)
        if settings.has_model:
            scores = queries @ self._stored(settings, EMBEDDING).T
        else:
            scores = np.prod(
                [
                    descriptor.similarity(self._stored(self._loosest, name)[own] @ self._stored(settings, name).T)
                    for name, descriptor in DESCRIPTORS.items()
                ],
                axis=0,
            )
        return dict(zip(paths, agreement(scores, exact[own] @ exact.T, own), strict=True))

    def _stored(self, settings: Settings, name: str) -> np.ndarray:
        return unit_length(np.array([record.descriptors[name] for record in self._pool.unpruned(settings)]))

    def _embed(self, settings: Settings) -> tuple[Sequence[str], np.ndarray]:
        if settings == self._loosest:
            return self._paths, self._stored(settings, EMBEDDING)[[self._slots[path] for path in self._paths]]
        made = dict(self._reader.results(partial(_embedding, settings), self._paths, "Preparing queries"))
        return list(made), unit_length(np.array(list(made.values())))


def _embedding(settings: Settings, path: str) -> np.ndarray:
    return embed(load_picture(path).pixels, settings)
