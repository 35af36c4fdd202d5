"""Rank a snapshot's pictures for a query: votes, fused with appearance, verified, and expanded.

In a large collection a cheaper search first nominates a few pictures, which are then ranked in the same way.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from cbir.core.records import Record, unpack_places
from cbir.describe.appearance import likeness
from cbir.describe.extraction import Probes, Query
from cbir.describe.recipe import Recipe
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.probing import telling_hits
from cbir.search.verification import Fit, verify
from cbir.search.votes import RADIUS, Matches, cast_votes
from cbir.store.snapshot import Snapshot

Records = Callable[[Sequence[int]], Mapping[int, Record]]
"""Slots → the stored records of those pictures, by slot. A picture that has just been removed is left out."""

_STRAYS, _STRAY_WEIGHT = 2, 0.2  # so many chance matches mean nothing; among more rivals each weighs less still
_HINT_EVIDENCE = 12.0  # a fit this good, though not verified, doubles a score
_APPEARANCE_POWER = 0.25  # among verified pictures appearance only tips the balance
_COVERAGE_POWER = 2
_EXPANSIONS, _EXPANSION_WEIGHT = 3, 0.5
_COPY_SHARE = 0.6  # of its features among the inliers: such a picture has nothing to add to the query

_LARGE_FEATURES = 4_000_000
_POSTINGS, _MIRRORED_POSTINGS = 1_500_000, 300_000
_NOMINEES = 2  # for each place on the shortlist, by the fused score and again by votes


@dataclass(frozen=True, eq=False)
class Ranked:
    slot: int
    score: float
    fit: Fit | None
    """Only a verified picture has one."""


@dataclass(frozen=True, eq=False)
class Ranker:
    snapshot: Snapshot
    recipe: Recipe
    records: Records

    def rank(
        self, query: Query, top: int, shortlist: int, ranking: str | None = None, verified_only: bool = False
    ) -> list[Ranked]:
        """The `top` pictures, best first."""
        live, (scores, fits) = self.snapshot.live, self._scores(query, top, shortlist, ranking)
        verified = {slot: fit for slot, fit in fits.items() if fit.verified}
        eligible = np.isin(np.arange(len(live)), list(verified)) if verified_only else live
        return [Ranked(s, float(scores[s]), verified.get(s)) for s in best_slots(scores, top, eligible).tolist()]

    def slots(self, query: Query, top: int, shortlist: int) -> np.ndarray:
        """Only the order of `rank`, which is much cheaper for a long list."""
        return best_slots(self._scores(query, top, shortlist, None)[0], top, self.snapshot.live)

    def _scores(self, query: Query, top: int, shortlist: int, ranking: str | None) -> tuple[np.ndarray, dict[int, Fit]]:
        if (ranking or ("bof" if self.recipe.extractor.dense else "votes")) == "bof":
            scores = tfidf_cosines(query.probes.words[:, 0], self.snapshot)
            slots = best_slots(scores, shortlist, self.snapshot.live)
            return scores, self._verify(query, query.probes, self._matches(query.probes), slots)
        if self.snapshot.total_features > _LARGE_FEATURES:
            return self._by_nominees(query, top, shortlist)
        return self._by_votes(query, top, shortlist)

    def _by_votes(self, query: Query, top: int, shortlist: int) -> tuple[np.ndarray, dict[int, Fit]]:
        matches, alike = self._matches(query.probes), self._likeness(query.appearance)
        fused = self._fused(matches, query.probes, alike)
        # Appearance buries a crop or a grey copy, so the plain votes have their share of the shortlist.
        fits = self._verify(query, query.probes, matches, self._best_of([fused, matches.votes], (shortlist + 1) // 2))
        if query.mirrored and shortlist:
            matches = self._matches(query.mirrored)
            slots = self._best_of([matches.votes], (shortlist + 3) // 4)
            for slot, fit in self._verify(query, query.mirrored, matches, slots).items():
                if fit.verified and (slot not in fits or fit.evidence > 1.5 * fits[slot].evidence):
                    fits[slot] = fit.mirrored()

        for slot, fit in fits.items():
            fused[slot] *= 1 + (fit.evidence / _HINT_EVIDENCE) ** 4
        points = unpack_places(query.probes.places, 1, 1)[0]
        strengths = {
            slot: fit.evidence * fit.coverage(points) ** _COVERAGE_POWER * alike[slot] ** _APPEARANCE_POWER
            for slot, fit in fits.items()
            if fit.verified
        }
        if len(strengths) < top:
            views = [
                slot for slot in strengths if fits[slot].inliers <= _COPY_SHARE * self.snapshot.feature_counts[slot]
            ]
            fused = self._expanded(fused, sorted(views, key=lambda slot: -strengths[slot])[:_EXPANSIONS])
        scores = 0.5 * fused / (1 + fused)
        for slot, strength in strengths.items():
            scores[slot] = 0.5 + 0.5 * strength / (strength + 50)
        return scores, fits

    def _by_nominees(self, query: Query, top: int, shortlist: int) -> tuple[np.ndarray, dict[int, Fit]]:
        matches, alike = self._matches(query.probes, _POSTINGS), self._likeness(query.appearance)
        fused = self._fused(matches, query.probes, alike)
        nominees = self._best_of([fused, matches.votes], _NOMINEES * max(shortlist, 8))
        nominees = np.union1d(nominees, self._best_of([alike], shortlist))
        if query.mirrored:
            mirrored_votes = self._matches(query.mirrored, _MIRRORED_POSTINGS).votes
            nominees = np.union1d(nominees, self._best_of([mirrored_votes], shortlist // 2))
        found = self.records(nominees.tolist())
        slots, records = list(found), list(found.values())
        finals = Ranker(
            Snapshot.of(records, self.snapshot.words), self.recipe, lambda some: {s: records[s] for s in some}
        )
        final_scores, fits = finals._by_votes(query, top, shortlist)
        scores = final_scores.min(initial=0.5) * fused / (1 + fused)  # the rest follow, in their first order
        scores[slots] = final_scores
        return scores, {slots[slot]: fit for slot, fit in fits.items()}

    def _matches(self, probes: Probes, most_postings: int | None = None) -> Matches:
        if most_postings is None:
            hits = self.snapshot.search(probes.words, probes.signatures, RADIUS)
        else:
            hits = telling_hits(probes, self.snapshot, most_postings)
        return cast_votes(hits, probes, self.recipe.vocabulary.idf, self.snapshot.feature_counts)

    def _verify(self, query: Query, probes: Probes, matches: Matches, slots: np.ndarray) -> dict[int, Fit]:
        return verify(matches, slots, probes.places, query.size, self.snapshot.sizes)

    def _best_of(self, rankings: Sequence[np.ndarray], count: int) -> np.ndarray:
        return np.unique(np.concatenate([best_slots(scores, count, self.snapshot.live) for scores in rankings]))

    def _likeness(self, appearance: np.ndarray) -> np.ndarray:
        return np.concatenate([likeness(appearance, segment.rows) for segment in self.snapshot.segments])

    def _fused(self, matches: Matches, probes: Probes, alike: np.ndarray) -> np.ndarray:
        """Chance votes leave appearance about as it is, so it ranks the pictures that have no others."""
        stray = min(_STRAY_WEIGHT, _middling(matches.weight, 1.0)) / math.sqrt(512 * max(len(probes.places), 1))
        chance = _middling(matches.votes[self.snapshot.live], 0.0) + _STRAYS * stray
        return ((matches.votes / chance + 1) * alike).astype(np.float64)

    def _expanded(self, fused: np.ndarray, slots: list[int]) -> np.ndarray:
        """Let verified views ask as well: they may share with a further view what the query does not."""
        roots = []
        for record in self.records(slots).values():
            probes = Probes.of(record.features)
            roots.append(np.sqrt(self._fused(self._matches(probes), probes, self._likeness(record.appearance))))
        return (np.sqrt(fused) + _EXPANSION_WEIGHT * np.mean(roots, axis=0)) ** 2 if roots else fused


def _middling(values: np.ndarray, default: float) -> float:
    return float(np.sort(values)[len(values) // 2]) if len(values) else default


def best_slots(scores: np.ndarray, count: int, eligible: np.ndarray) -> np.ndarray:
    """The eligible slots with the highest scores, best first; the earlier slot wins a tie."""
    step = math.isqrt(len(scores) // max(count, 1)) + 1
    sample = np.sort(scores[::step][eligible[::step]])
    if 0 < count <= len(sample):  # the sample's best rule out most, so that few have to be sorted
        eligible = eligible & (scores >= sample[-count])
    slots = np.flatnonzero(eligible)
    return slots[np.argsort(-scores[slots], kind="stable")[:count]]
