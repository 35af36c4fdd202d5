"""Rank a snapshot's pictures for a query: votes, fused with global similarity, verified, and expanded.

Where the whole query cannot be looked up, in a large or a repetitive collection, the part that can be nominates a
few pictures. Those are then ranked in the same way, from their stored features.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from cbir.core.geometry import unpack_geometry
from cbir.core.records import Record
from cbir.describe.extraction import Query, QueryFeatures
from cbir.describe.recipe import Recipe
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.fusion import blend, fuse, global_similarity
from cbir.search.lookup import budgeted_search
from cbir.search.verification import Fit, verify
from cbir.search.votes import Matches, cast_votes
from cbir.store.snapshot import Snapshot

Records = Callable[[Sequence[int]], Mapping[int, Record]]
"""Slots → the stored records of those pictures, by slot. A picture that has just been removed is left out."""

Fits = dict[int, Fit]

VERIFIED_SCORE = 0.5
"""Verified pictures score above this, and the others below."""

_HALFWAY_STRENGTH = 50  # a verified picture this strong scores 0.75
_HINT_SUPPORT, _HINT_POWER = 12.0, 4  # a fit this good, though not verified, doubles a score
_SIMILARITY_POWER = 0.25  # among verified pictures, global similarity only tips the balance
_COVERAGE_POWER = 2
_MIRRORED_LEAD = 1.5  # a symmetric thing fits both ways, so the mirrored fit has to be clearly better

_EXPANSIONS = 3
_COPY_SHARE = 0.6  # of its features among the inliers: such a picture has nothing to add to the query

_TRIES_A_PASS = 4  # verification goes on while one in so many candidates passes
_PICTURES_A_ROUND = 64
_NOMINEES = 2  # for each place on the shortlist, by the fused score and again by votes
_FEWEST_NOMINEES = 16
_MOST_FEATURES_READ = 2048  # of a stored picture, for which there may be no cap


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
        scores, fits = self._scores(query, top, shortlist, ranking)
        verified, eligible = _verified(fits), self.snapshot.live
        if verified_only:
            eligible = np.isin(np.arange(len(eligible)), list(verified))
        return [Ranked(s, float(scores[s]), verified.get(s)) for s in best_slots(scores, top, eligible).tolist()]

    def slots(self, query: Query, top: int, shortlist: int) -> np.ndarray:
        """Only the order of `rank`, which is much cheaper for a long list."""
        return best_slots(self._scores(query, top, shortlist, None)[0], top, self.snapshot.live)

    def matches(self, features: QueryFeatures) -> Matches:
        hits = budgeted_search(features, self.snapshot)
        return cast_votes(hits, features, self.recipe.vocabulary.idf, self.snapshot.feature_counts)

    def fits(self, size: tuple[int, int], features: QueryFeatures, matches: Matches, slots: np.ndarray) -> Fits:
        """Verify these slots: from the matches if those are complete, else from the pictures' stored features."""
        if matches.is_complete:
            return verify(matches, slots, features.geometry, size, self.snapshot)
        fits: Fits = {}
        for start in range(0, len(slots), _PICTURES_A_ROUND):
            found, few = self._among(slots[start : start + _PICTURES_A_ROUND])
            all_slots = np.arange(len(found))
            among_few = verify(few.matches(features), all_slots, features.geometry, size, few.snapshot)
            fits |= {found[slot]: fit for slot, fit in among_few.items()}
        return fits

    def _scores(self, query: Query, top: int, shortlist: int, ranking: str | None) -> tuple[np.ndarray, Fits]:
        matches = self.matches(query.features)
        check = partial(self.fits, query.size, query.features, matches)
        if (ranking or ("bof" if self.recipe.extractor.dense else "votes")) == "bof":
            scores = tfidf_cosines(query.features.words[:, 0], self.snapshot)
            first = self._best_of([scores], shortlist)
            return scores, self._verify_further(check, matches.votes, first, check(first), top)

        similarity = global_similarity(query.descriptors, self.snapshot)
        if matches.is_complete or len(self.snapshot) <= _NOMINEES * shortlist:
            scores, fits = self._rank_directly(query, matches, similarity, top, shortlist)
        else:
            scores, fits = self._rank_nominees(query, matches, similarity, top, shortlist)
        for slot, strength in _strengths(query, fits, similarity).items():
            scores[slot] = VERIFIED_SCORE + (1 - VERIFIED_SCORE) * strength / (strength + _HALFWAY_STRENGTH)
        return scores, fits

    def _rank_directly(
        self, query: Query, matches: Matches, similarity: np.ndarray, top: int, shortlist: int
    ) -> tuple[np.ndarray, Fits]:
        """Each slot's score as if it were not verified, and the fits."""
        fused = fuse(matches, similarity, self.snapshot.live)
        # Global similarity buries a crop or a grey copy, so the plain votes have their share of the shortlist.
        first = self._best_of([fused, matches.votes], math.ceil(shortlist / 2))
        fits = self._verify_from(first, query, query.features, matches, top)
        if query.mirrored and shortlist:
            mirrored = self.matches(query.mirrored)
            first = self._best_of([mirrored.votes], math.ceil(shortlist / 4))
            _add_mirrored(fits, self._verify_from(first, query, query.mirrored, mirrored, top))
        for slot, fit in fits.items():
            fused[slot] *= 1 + (fit.support / _HINT_SUPPORT) ** _HINT_POWER
        if matches.is_complete and len(_verified(fits)) < top:
            fused = blend(fused, self._expansions(fits, _strengths(query, fits, similarity)))
        return VERIFIED_SCORE * fused / (1 + fused), fits

    def _rank_nominees(
        self, query: Query, matches: Matches, similarity: np.ndarray, top: int, shortlist: int
    ) -> tuple[np.ndarray, Fits]:
        fused = fuse(matches, similarity, self.snapshot.live)
        mirrored = self.matches(query.mirrored) if query.mirrored else None
        nominees = self._best_of([fused, matches.votes], max(_NOMINEES * shortlist, _FEWEST_NOMINEES))
        nominees = np.union1d(nominees, self._best_of([similarity], shortlist))
        if mirrored:
            nominees = np.union1d(nominees, self._best_of([mirrored.votes], shortlist // 2))
        slots, few = self._among(nominees)
        final_scores, final_fits = few._rank_directly(
            query, few.matches(query.features), similarity[slots], top, shortlist
        )
        # The rest follow the nominees, in their first order.
        scores = final_scores.min(initial=VERIFIED_SCORE) * fused / (1 + fused)
        scores[slots] = final_scores

        fits = {slots[slot]: fit for slot, fit in final_fits.items()}
        flipped = {slot: fit for slot, fit in fits.items() if fit.is_mirrored}
        straight = {slot: fit for slot, fit in fits.items() if not fit.is_mirrored}
        check = partial(self.fits, query.size, query.features, matches)
        fits |= self._verify_further(check, matches.votes, nominees, straight, top)
        if query.mirrored and mirrored:
            check = partial(self.fits, query.size, query.mirrored, mirrored)
            further = self._verify_further(check, mirrored.votes, nominees, flipped, top)
            _add_mirrored(fits, {slot: fit for slot, fit in further.items() if slot not in flipped})
        return scores, fits

    def _verify_from(
        self, first: np.ndarray, query: Query, features: QueryFeatures, matches: Matches, top: int
    ) -> Fits:
        def check(slots: np.ndarray) -> Fits:
            return verify(matches, slots, features.geometry, query.size, self.snapshot)

        return self._verify_further(check, matches.votes, first, check(first), top)

    def _verify_further(
        self, check: Callable[[np.ndarray], Fits], votes: np.ndarray, tried: np.ndarray, fits: Fits, top: int
    ) -> Fits:
        """Go on down the votes while more results are wanted, and enough of the candidates pass."""
        while 0 < (passed := len(_verified(fits))) < top:
            untried = np.setdiff1d(best_slots(votes, _TRIES_A_PASS * passed, self.snapshot.live), tried)
            if not len(untried):
                break
            fits, tried = fits | check(untried), np.concatenate([tried, untried])
        return fits

    def _among(self, slots: np.ndarray) -> tuple[list[int], "Ranker"]:
        """Those of the slots that are still there, and a ranker of them alone."""
        found = self.records(slots.tolist())
        records = [record.subset(slice(_MOST_FEATURES_READ)) for record in found.values()]
        snapshot = Snapshot.of(records, self.snapshot.words)
        return list(found), Ranker(snapshot, self.recipe, lambda some: {slot: records[slot] for slot in some})

    def _best_of(self, rankings: Sequence[np.ndarray], count: int) -> np.ndarray:
        return np.unique(np.concatenate([best_slots(scores, count, self.snapshot.live) for scores in rankings]))

    def _expansions(self, fits: Fits, strengths: Mapping[int, float]) -> list[np.ndarray]:
        """Query expansion: search again with the best verified results. They may match views that the query misses."""
        views = [slot for slot in strengths if fits[slot].inliers <= _COPY_SHARE * self.snapshot.feature_counts[slot]]
        best = sorted(views, key=lambda slot: -strengths[slot])[:_EXPANSIONS]
        return [
            fuse(
                self.matches(QueryFeatures.of(record.features[:_MOST_FEATURES_READ])),
                global_similarity(record.descriptors, self.snapshot),
                self.snapshot.live,
            )
            for record in self.records(best).values()
        ]


def _verified(fits: Fits) -> Fits:
    return {slot: fit for slot, fit in fits.items() if fit.verified}


def _add_mirrored(fits: Fits, mirrored: Fits) -> None:
    for slot, fit in _verified(mirrored).items():
        if slot not in fits or fit.support > _MIRRORED_LEAD * fits[slot].support:
            fits[slot] = fit.mirrored()


def _strengths(query: Query, fits: Fits, similarity: np.ndarray) -> dict[int, float]:
    """What orders the verified pictures."""
    points = unpack_geometry(query.features.geometry, 1, 1)[0]
    return {
        slot: fit.support * fit.coverage(points) ** _COVERAGE_POWER * similarity[slot] ** _SIMILARITY_POWER
        for slot, fit in _verified(fits).items()
    }


def best_slots(scores: np.ndarray, count: int, eligible: np.ndarray) -> np.ndarray:
    """The eligible slots with the highest scores, best first; the earlier slot wins a tie."""
    step = math.isqrt(len(scores) // max(count, 1)) + 1
    sample = np.sort(scores[::step][eligible[::step]])
    if 0 < count <= len(sample):  # the sample's best rule out most, so that few have to be sorted
        eligible = eligible & (scores >= sample[-count])
    slots = np.flatnonzero(eligible)
    return slots[np.argsort(-scores[slots], kind="stable")[:count]]
