"""The pictures that a query is ranked among, with their votes and their similarity.

In a small collection that is all of them. In a large one it is a few thousand: those with the most votes, and those
that FAISS finds nearest by their global descriptors. So no step of a query handles a number for every picture.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbir.core.records import EMBEDDING
from cbir.describe.query import Query, QueryFeatures
from cbir.describe.recipe import Recipe
from cbir.search.embeddings import model_factors
from cbir.search.fusion import fuse, global_similarity, votes_over_chance
from cbir.search.lookup import budgeted_search
from cbir.search.nearest import nearest_slots
from cbir.search.scores import best_slots
from cbir.search.votes import Matches, cast_sparse_votes
from cbir.store.neighbours import groups_of
from cbir.store.snapshot import Snapshot

_BY_VOTES, _BY_DESCRIPTORS, _BY_MIRRORED_VOTES = 700, 250, 64
_CANDIDATES_A_RESULT = 4
_LAST_PASS_EFFORT = 5  # few queries come to that pass, and theirs are the weak matches
_MIRRORED_EFFORT = 0.15  # a mirrored picture is a copy, which a few words find


@dataclass(frozen=True, eq=False)
class Candidates:
    """Each array has a row for each of the slots."""

    slots: np.ndarray
    live: np.ndarray
    votes: np.ndarray
    """As a multiple of chance."""
    similarity: np.ndarray
    factors: np.ndarray | None
    """A neural model's."""
    mirrored_votes: np.ndarray | None = None

    @property
    def fused(self) -> np.ndarray:
        return fuse(self.votes, self.similarity)

    def rankings(self, fused: np.ndarray) -> list[np.ndarray]:
        """Those whose best pictures are worth verifying. Global similarity buries a crop or a grey copy."""
        return [fused, self.votes] if self.factors is None else [fused, self.votes, fused * self.factors]

    def best_of(self, rankings: list[np.ndarray], count: int) -> np.ndarray:
        return np.unique(np.concatenate([best_slots(scores, count, self.live) for scores in rankings]))


class _Votes(NamedTuple):
    slots: np.ndarray
    matches: Matches

    def best(self, count: int) -> np.ndarray:
        return self.slots[best_slots(self.matches.votes, count, np.ones(len(self.slots), bool))]

    def at(self, slots: np.ndarray) -> np.ndarray:
        rows = np.searchsorted(self.slots, slots)
        return np.where(np.append(self.slots, -1)[rows] == slots, np.append(self.matches.votes, 0)[rows], 0)


def all_candidates(query: Query, matches: Matches, snapshot: Snapshot, recipe: Recipe) -> Candidates:
    similarity = global_similarity(query.descriptors, snapshot)
    factors = _factors(query, similarity, snapshot, recipe, None)
    return Candidates(
        np.arange(len(snapshot)), snapshot.live, votes_over_chance(matches, snapshot), similarity, factors
    )


def few_candidates(query: Query, snapshot: Snapshot, recipe: Recipe, top: int) -> tuple[Candidates, Matches]:
    """Enough of them for `top` results. The matches only tell what kind of query it is."""
    effort, least = _LAST_PASS_EFFORT if query.is_last else 1, _CANDIDATES_A_RESULT * top
    votes = _sparse_votes(query.features, snapshot, recipe, effort)
    mirrored = _sparse_votes(query.mirrored, snapshot, recipe, _MIRRORED_EFFORT) if query.mirrored else None
    parts = [votes.best(max(effort * _BY_VOTES, least))]
    parts += [mirrored.best(max(_BY_MIRRORED_VOTES, least))] if mirrored else []
    for group in groups_of(recipe.descriptors):
        parts.append(nearest_slots(query.descriptors, group, max(effort * _BY_DESCRIPTORS, least), snapshot))
    slots = np.sort(np.concatenate(parts))
    slots = slots[np.diff(slots, prepend=-1) > 0]  # `np.unique` takes ten times as long
    similarity = global_similarity(query.descriptors, snapshot, slots)
    candidates = Candidates(
        slots,
        snapshot.live[slots],
        votes_over_chance(votes.matches, snapshot, votes.at(slots)),
        similarity,
        _factors(query, similarity, snapshot, recipe, slots),
        mirrored.at(slots) if mirrored else None,
    )
    return candidates, votes.matches


def _sparse_votes(features: QueryFeatures, snapshot: Snapshot, recipe: Recipe, effort: float) -> _Votes:
    hits = budgeted_search(features, snapshot, effort)
    return _Votes(*cast_sparse_votes(hits, features, recipe.vocabulary.idf, snapshot.feature_counts))


def _factors(
    query: Query, similarity: np.ndarray, snapshot: Snapshot, recipe: Recipe, slots: np.ndarray | None
) -> np.ndarray | None:
    if not recipe.settings.has_model:
        return None
    return model_factors(query.descriptors[EMBEDDING], similarity, snapshot, recipe, slots)
