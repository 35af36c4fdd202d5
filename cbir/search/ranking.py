"""Rank a snapshot's pictures for a query: votes, fused with appearance, verified, and expanded."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cbir.appearance import likeness
from cbir.extraction import Probes, Query
from cbir.recipe import Recipe
from cbir.records import Record
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.verification import Fit, verify
from cbir.search.votes import RADIUS, Matches, cast_votes
from cbir.store.snapshot import Snapshot

Records = Callable[[Sequence[int]], Iterable[Record]]
"""Slots → the stored records of those pictures."""

_CHANCE_VOTES = 0.4  # about what one or two stray matches bring
_HINT_EVIDENCE = 12.0  # a fit this good, though not verified, doubles a score
_APPEARANCE_POWER = 0.25  # among verified pictures appearance only tips the balance
_EXPANSIONS, _EXPANSION_WEIGHT = 3, 0.5
_COPY_SHARE = 0.6  # of its features among the inliers: such a picture has nothing to add to the query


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
        matches = self._matches(query.probes)
        if (ranking or ("bof" if self.recipe.extractor.dense else "votes")) == "votes":
            return self._by_votes(query, matches, top, shortlist)
        scores = tfidf_cosines(query.probes.words[:, 0], self.snapshot)
        return scores, self._verify(query, query.probes, matches, best_slots(scores, shortlist, self.snapshot.live))

    def _matches(self, probes: Probes) -> Matches:
        hits = self.snapshot.search(probes.words, probes.signatures, RADIUS)
        return cast_votes(hits, probes, self.recipe.vocabulary.idf, self.snapshot.feature_counts)

    def _verify(self, query: Query, probes: Probes, matches: Matches, slots: np.ndarray) -> dict[int, Fit]:
        return verify(matches, slots, probes.places, query.size, self.snapshot.sizes)

    def _by_votes(self, query: Query, matches: Matches, top: int, shortlist: int) -> tuple[np.ndarray, dict[int, Fit]]:
        live = self.snapshot.live
        alike = self._likeness(query.appearance)
        fused = self._fused(matches, len(query.probes.places), alike)
        # Appearance buries a crop or a grey copy, so the plain votes nominate pictures too.
        slots = np.union1d(*(best_slots(scores, (shortlist + 1) // 2, live) for scores in (fused, matches.votes)))
        fits = self._verify(query, query.probes, matches, slots)
        for slot, fit in self._mirrored_fits(query, (shortlist + 3) // 4).items():
            if fit.verified and (slot not in fits or fit.evidence > 1.5 * fits[slot].evidence):
                fits[slot] = fit.mirrored()

        for slot, fit in fits.items():
            fused[slot] *= 1 + (fit.evidence / _HINT_EVIDENCE) ** 4
        strengths = {s: fit.evidence * alike[s] ** _APPEARANCE_POWER for s, fit in fits.items() if fit.verified}
        verified = sorted(strengths, key=strengths.__getitem__, reverse=True)
        if len(verified) < top:
            fused = self._expanded(fused, [s for s in verified if not self._is_copy(fits[s], s)][:_EXPANSIONS])
        scores = 0.5 * fused / (1 + fused)
        for slot, strength in strengths.items():
            scores[slot] = 0.5 + 0.5 * strength / (strength + 50)
        return scores, fits

    def _is_copy(self, fit: Fit, slot: int) -> bool:
        return bool(fit.inliers > _COPY_SHARE * self.snapshot.feature_counts[slot])

    def _mirrored_fits(self, query: Query, shortlist: int) -> dict[int, Fit]:
        if query.mirrored is None or not shortlist:
            return {}
        matches = self._matches(query.mirrored)
        return self._verify(query, query.mirrored, matches, best_slots(matches.votes, shortlist, self.snapshot.live))

    def _likeness(self, appearance: np.ndarray) -> np.ndarray:
        return np.concatenate([likeness(appearance, segment.rows) for segment in self.snapshot.segments])

    def _fused(self, matches: Matches, features: int, alike: np.ndarray) -> np.ndarray:
        """About 1 for a picture that looks the same and has only chance votes, which lets appearance rank those."""
        typical = np.median(matches.votes[self.snapshot.live]) if self.snapshot.live.any() else 0
        chance = typical + _CHANCE_VOTES / np.sqrt(512 * max(features, 1))
        return (matches.votes / chance + 1) * alike.astype(np.float64)

    def _expanded(self, fused: np.ndarray, slots: list[int]) -> np.ndarray:
        """Let verified views ask as well: they may share with a further view what the query does not."""
        roots = []
        for record in self.records(slots):
            features = record.features
            probes = Probes.of(features)
            roots.append(np.sqrt(self._fused(self._matches(probes), len(features), self._likeness(record.appearance))))
        return (np.sqrt(fused) + _EXPANSION_WEIGHT * np.mean(roots, axis=0)) ** 2 if roots else fused


def best_slots(scores: np.ndarray, count: int, eligible: np.ndarray) -> np.ndarray:
    """The eligible slots with the highest scores, best first; the earlier slot wins a tie."""
    slots = np.flatnonzero(eligible)
    if 0 < count < len(slots):
        slots = slots[scores[slots] >= np.partition(scores[slots], -count)[-count]]
    return slots[np.argsort(-scores[slots], kind="stable")[:count]]
