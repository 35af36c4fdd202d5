"""Rank a snapshot's pictures for a query: votes, fused with appearance, then verified."""

from dataclasses import dataclass

import numpy as np

from cbir.appearance import likeness
from cbir.extraction import Query
from cbir.recipe import Recipe
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.verification import Fit, verify
from cbir.search.votes import RADIUS, cast_votes
from cbir.store.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Ranked:
    slot: int
    score: float
    fit: Fit | None
    """Only a verified picture has one."""


def rank(
    query: Query,
    snapshot: Snapshot,
    recipe: Recipe,
    top: int,
    shortlist: int,
    ranking: str | None = None,
    verified_only: bool = False,
) -> list[Ranked]:
    """The `top` pictures, best first."""
    hits = snapshot.search(query.probes.words, query.probes.signatures, RADIUS)
    matches = cast_votes(hits, query.probes, recipe.vocabulary.idf, snapshot.feature_counts)
    if (ranking or ("bof" if recipe.extractor.dense else "votes")) == "bof":
        scores = tfidf_cosines(query.probes.words[:, 0], snapshot)
        slots = best_slots(scores, shortlist, snapshot.live)
        fits = {
            s: f
            for s, f in verify(matches, slots, query.probes.places, query.size, snapshot.sizes).items()
            if f.verified
        }
    else:
        alike = np.concatenate([likeness(query.appearance, s.summaries["appearance"]) for s in snapshot.segments])
        scores = (matches.votes + np.median(matches.votes) + 1e-4) * alike
        slots = np.union1d(
            best_slots(scores, shortlist // 2, snapshot.live), best_slots(matches.votes, shortlist // 2, snapshot.live)
        )
        fits = {
            s: f
            for s, f in verify(matches, slots, query.probes.places, query.size, snapshot.sizes).items()
            if f.verified
        }
        scores = scores / (1 + scores) / 2
        scores[list(fits)] += 0.5
    eligible = np.isin(np.arange(len(snapshot)), list(fits)) if verified_only else snapshot.live
    return [Ranked(s, float(scores[s]), fits.get(s)) for s in best_slots(scores, top, eligible).tolist()]


def best_slots(scores: np.ndarray, count: int, eligible: np.ndarray) -> np.ndarray:
    """The eligible slots with the highest scores, best first; the earlier slot wins a tie."""
    slots = np.flatnonzero(eligible)
    if 0 < count < len(slots):
        slots = slots[scores[slots] >= np.partition(scores[slots], -count)[-count]]
    return slots[np.argsort(-scores[slots], kind="stable")[:count]]
