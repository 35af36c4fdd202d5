"""Rank by a neural model's embeddings.

Two pictures of one kind of thing may be far apart, yet joined by a chain of others. So the query and the pictures
near it each move towards their own nearest neighbours, and are compared again: query expansion and database
augmentation (Arandjelović and Zisserman, 2012), weighted as by Radenović et al., 2019. That blurs one object with
the next of its kind, so the plain cosine counts too.
"""

import numpy as np

from cbir.core.errors import UsageError
from cbir.core.interface import command
from cbir.core.records import EMBEDDING
from cbir.describe.descriptors.embedding import as_embeddings, unit_length
from cbir.describe.recipe import Recipe
from cbir.search.fusion import cosines_with
from cbir.search.scores import best_slots
from cbir.store.snapshot import Snapshot
from cbir.store.view import View

_NEAR = 96
_NEIGHBOURS, _NEIGHBOUR_POWER, _ROUNDS = 4, 3, 3
_EXPANDED_SHARE = 0.6
_APPEARANCE_POWER = 0.35  # beside a model, colour and texture count for this much of their usual weight
_LEAST_SIMILARITY = 1e-20
_ROWS_A_BLOCK = 4096


def stored_embeddings(view: View) -> tuple[np.ndarray, np.ndarray]:
    """The ids of the pictures, and their embeddings in the model's own space."""
    if not view.recipe.settings.has_model:
        raise UsageError(f"the index has no model: add one with {command('cbir index --model dinov2-small')}")
    snapshot = view.snapshot
    slots = np.flatnonzero(view.is_picture)
    vectors = np.empty((len(slots), view.recipe.descriptors[EMBEDDING].dimensions), np.float32)
    for start in range(0, len(slots), _ROWS_A_BLOCK):
        block = slice(start, start + _ROWS_A_BLOCK)
        vectors[block] = as_embeddings(snapshot.descriptors_at(EMBEDDING, slots[block]))
    return snapshot.ids[slots], vectors


def model_factors(
    embedding: np.ndarray, similarity: np.ndarray, snapshot: Snapshot, recipe: Recipe, slots: np.ndarray | None = None
) -> np.ndarray:
    """What multiplies each slot's fused score, of which the `similarity` of colour and texture is already part."""
    cosines = cosines_with(embedding, EMBEDDING, snapshot, slots).astype(np.float64)
    near = best_slots(cosines, _NEAR, snapshot.live if slots is None else snapshot.live[slots])
    if len(near):
        expanded = _expanded_cosines(
            embedding, snapshot.descriptors_at(EMBEDDING, near if slots is None else slots[near])
        )
        cosines[near] = np.maximum(cosines[near] + _EXPANDED_SHARE * (expanded - cosines[near]), cosines[near[-1]])
    tempering = np.maximum(similarity, _LEAST_SIMILARITY) ** (_APPEARANCE_POWER - 1)
    return recipe.descriptors[EMBEDDING].similarity(cosines) * tempering


def _expanded_cosines(query: np.ndarray, near: np.ndarray) -> np.ndarray:
    """Of the query with each of its near pictures, once all have moved."""
    vectors = unit_length(np.vstack([query, near]))
    cosines, count = vectors @ vectors.T, min(_NEIGHBOURS + 1, len(vectors))
    for _ in range(_ROUNDS):
        least = np.partition(cosines, -count, axis=1)[:, -count, None]
        weights = np.where(cosines >= least, cosines.clip(0) ** _NEIGHBOUR_POWER, 0)
        products = weights @ cosines @ weights.T
        lengths = np.sqrt(products.diagonal()).clip(1e-12)
        cosines = products / lengths / lengths[:, None]
    return cosines[0, 1:]
