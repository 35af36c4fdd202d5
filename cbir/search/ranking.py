"""Rank a snapshot's pictures for a query: votes, fused with global similarity, verified, and expanded.

Where the whole query cannot be looked up, in a large or a repetitive collection, the part that can be nominates a
few pictures. Those are then ranked in the same way, from their stored features.

A query comes as one or more passes. The next is tried only if the last one verified nothing but copies of the query.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cbir.core.records import EMBEDDING, Record
from cbir.describe.query import Query, QueryFeatures
from cbir.describe.recipe import Recipe
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.confidence import Evidence, evidence
from cbir.search.distinct import best_distinct
from cbir.search.embeddings import model_factors
from cbir.search.exhaustive import match_exhaustively
from cbir.search.fusion import blend, fuse, global_similarity
from cbir.search.lookup import budgeted_search
from cbir.search.scores import Fits, best_slots, final_scores, hinted, leads, strengths, verified_fits
from cbir.search.verification import MIN_INLIERS, Fit, verify, verify_pairs
from cbir.search.votes import USUAL_FEATURES, Matches, cast_votes
from cbir.store.layout import Layout
from cbir.store.snapshot import Snapshot

Records = Callable[[Sequence[int]], Mapping[int, Record]]
"""Slots → the stored records of those pictures, by slot. A picture that has just been removed is left out."""

_MIRRORED_LEAD = 1.5  # a symmetric thing fits both ways, so the mirrored fit has to be clearly better
_LEAST_MIRRORED_VOTES = 0.5  # of a picture's straight ones: with fewer, that cannot be so

_MODEL_SCORE_POWER = 0.1  # keeps the order; a model's factors are so steep that every score would print as 0

_EXPANSIONS, _EXPANSION_FEATURES = 2, 256
_COPY_SHARE = 0.6  # of its features among the inliers: such a picture has nothing to add to the query

# The stored features that are matched exhaustively, for each place on the shortlist. A query whose own copy is
# indexed gains nothing from more than the second number.
_EXHAUSTIVE_FEATURES, _EXHAUSTIVE_BESIDE_A_COPY = 128, 32
_TRIES_A_PASS = 4  # verification goes on while one in so many candidates passes
_SLOTS_A_RESULT = 30  # where tiles or frames are indexed, so many may verify for one result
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
    evidence: Evidence
    """What its confidence follows from."""


class _Outcome(NamedTuple):
    """Of one pass. The arrays have a value for each slot."""

    scores: np.ndarray
    fits: Fits
    matches: Matches
    similarity: np.ndarray
    fused: np.ndarray
    """What ranks the unverified pictures, before any model's factors. Confidence is calibrated on it."""


@dataclass(frozen=True, eq=False)
class Ranker:
    snapshot: Snapshot
    recipe: Recipe
    records: Records
    layout: Layout | None = None

    @classmethod
    def of(cls, records: Sequence[Record], recipe: Recipe) -> "Ranker":
        """For a collection held in memory, whose slots are the records' positions."""
        return cls(Snapshot.of(records, len(recipe.vocabulary)), recipe, lambda some: {s: records[s] for s in some})

    def rank(
        self,
        passes: Iterable[Query],
        top: int,
        shortlist: int,
        ranking: str | None = None,
        verified_only: bool = False,
        unlisted: np.ndarray | None = None,
    ) -> list[Ranked]:
        """The `top` pictures, best first. `unlisted` marks slots that are searched, but left out of the answer."""
        wanted = (top + (unlisted is not None)) * (_SLOTS_A_RESULT if self.layout else 1)
        scores, fits, matches, similarity, fused = self._search(passes, wanted, shortlist, ranking)
        verified, eligible = verified_fits(fits), self.snapshot.live
        if verified_only:
            eligible = np.isin(np.arange(len(eligible)), list(verified))
        eligible = eligible if unlisted is None else eligible & ~unlisted
        slots = best_distinct(scores, top, eligible, self.layout, verified).tolist()
        each = evidence(slots, fits, matches, similarity, leads(fused, verified, self.snapshot.live), self.snapshot)
        return [Ranked(s, float(scores[s]), verified.get(s), own) for s, own in zip(slots, each, strict=True)]

    def slots(self, passes: Iterable[Query], top: int, shortlist: int) -> tuple[np.ndarray, np.ndarray]:
        """Only the order of `rank`, and whether each is verified, which is much cheaper for a long list."""
        scores, fits, *_ = self._search(passes, top, shortlist, None)
        slots = best_slots(scores, top, self.snapshot.live)
        return slots, np.isin(slots, list(verified_fits(fits)))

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

    def _search(self, passes: Iterable[Query], top: int, shortlist: int, ranking: str | None) -> _Outcome:
        is_costly = False
        for query in passes:
            outcome = self._one_pass(replace(query, mirrored=None) if is_costly else query, top, shortlist, ranking)
            # In a large or a repetitive collection, a further pass is not mirrored, nor made once a copy is found.
            is_costly = outcome.matches.is_repetitive or not outcome.matches.is_complete
            # Where a pattern has already used up the budget of hits, more features would only match more of it.
            is_swamped = (
                outcome.matches.is_repetitive and not outcome.matches.is_complete and not self.snapshot.is_large
            )
            if is_swamped or self._other_views(query, outcome.fits) or (is_costly and verified_fits(outcome.fits)):
                break
        return outcome

    def _usual_ranking(self) -> str:
        return "bof" if self.recipe.extractor.dense and not self.recipe.settings.has_model else "votes"

    def _other_views(self, query: Query, fits: Fits) -> list[int]:
        """The verified pictures, less the copies of the query."""
        return [
            slot
            for slot, fit in verified_fits(fits).items()
            if fit.inliers <= _COPY_SHARE * min(self.snapshot.feature_counts[slot], len(query.features))
        ]

    def _one_pass(self, query: Query, top: int, shortlist: int, ranking: str | None) -> _Outcome:
        matches, similarity = self.matches(query.features), global_similarity(query.descriptors, self.snapshot)
        check = partial(self.fits, query.size, query.features, matches)
        if (ranking or self._usual_ranking()) == "bof":
            scores = tfidf_cosines(query.features.words[:, 0], self.snapshot)
            first = self._best_of([scores], shortlist)
            fits = self._verify_further(check, matches.votes, first, check(first), top)
            return _Outcome(scores, fits, matches, similarity, hinted(fuse(matches, similarity, self.snapshot), fits))

        factors = None
        if self.recipe.settings.has_model:
            factors = model_factors(query.descriptors[EMBEDDING], similarity, self.snapshot, self.recipe)
        is_direct = matches.is_complete or len(self.snapshot) <= _NOMINEES * shortlist
        rank = self._rank_directly if is_direct else self._rank_nominees
        fused, fits = rank(query, matches, similarity, factors, top, shortlist)
        order = fused if factors is None else (fused * factors) ** _MODEL_SCORE_POWER
        return _Outcome(final_scores(order, fits, similarity), fits, matches, similarity, fused)

    def _rank_directly(
        self,
        query: Query,
        matches: Matches,
        similarity: np.ndarray,
        factors: np.ndarray | None,
        top: int,
        shortlist: int,
    ) -> tuple[np.ndarray, Fits]:
        """Each slot's fused score as if it were not verified, and the fits. A model's `factors` add candidates."""
        fused = fuse(matches, similarity, self.snapshot)
        # Global similarity buries a crop or a grey copy, so the plain votes have their share of the shortlist.
        first = self._best_of(_rankings(fused, matches, factors), math.ceil(shortlist / 2))
        fits = self._verify_from(first, query, query.features, matches, top)
        if query.mirrored and shortlist:
            mirrored = self.matches(query.mirrored)
            first = self._best_of([mirrored.votes], math.ceil(shortlist / 4))
            first = first[mirrored.votes[first] > _LEAST_MIRRORED_VOTES * matches.votes[first]]
            first = first[mirrored.starts[first + 1] - mirrored.starts[first] >= MIN_INLIERS]
            _add_mirrored(fits, self._verify_from(first, query, query.mirrored, mirrored, top))
        if query.points is not None and not (matches.is_repetitive or self._other_views(query, fits)):
            promise = hinted(fused if factors is None else fused * factors, fits)
            fits |= self._match_exhaustively(query, promise, fits, shortlist)
        fused = hinted(fused, fits)
        if matches.is_complete and len(verified_fits(fits)) < top:
            fused = blend(fused, self._expansions(self._other_views(query, fits), strengths(fits, similarity)))
        return fused, fits

    def _rank_nominees(
        self,
        query: Query,
        matches: Matches,
        similarity: np.ndarray,
        factors: np.ndarray | None,
        top: int,
        shortlist: int,
    ) -> tuple[np.ndarray, Fits]:
        fused = fuse(matches, similarity, self.snapshot)
        mirrored = self.matches(query.mirrored) if query.mirrored else None
        nominees = self._best_of(_rankings(fused, matches, factors), max(_NOMINEES * shortlist, _FEWEST_NOMINEES))
        nominees = np.union1d(nominees, self._best_of([similarity], shortlist))
        if mirrored:
            nominees = np.union1d(nominees, self._best_of([mirrored.votes], shortlist // 2))
        slots, few = self._among(nominees)
        among_few, final_fits = few._rank_directly(
            query,
            few.matches(query.features),
            similarity[slots],
            None if factors is None else factors[slots],
            top,
            shortlist,
        )
        # The rest follow the nominees, in their first order, unless a model is yet to have its say.
        scores = among_few.min(initial=1) * fused / (1 + fused) if factors is None else fused
        scores[slots] = among_few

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

    def _match_exhaustively(self, query: Query, scores: np.ndarray, fits: Fits, shortlist: int) -> Fits:
        """Try the best unverified pictures again, and give the fits that come out better."""
        assert query.points is not None
        counts, eligible = self.snapshot.feature_counts, self.snapshot.live.copy()
        eligible[list(verified_fits(fits))] = False
        slots = best_slots(scores, 2 * shortlist, eligible & (counts >= MIN_INLIERS))
        most = shortlist * (_EXHAUSTIVE_BESIDE_A_COPY if verified_fits(fits) else _EXHAUSTIVE_FEATURES)
        slots = slots[np.minimum(counts[slots], USUAL_FEATURES).cumsum() <= most]
        stored = {slot: record.features for slot, record in self.records(slots.tolist()).items()}
        if not stored or len(query.points) < MIN_INLIERS:
            return {}
        pairs = match_exhaustively(query.points, stored, self.recipe.vocabulary)
        found = verify_pairs(pairs, query.features.geometry, query.size, self.snapshot)
        return {s: fit for s, fit in found.items() if fit.verified or s not in fits or fit.support > fits[s].support}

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
        while 0 < (passed := len(verified_fits(fits))) < top:
            untried = np.setdiff1d(best_slots(votes, _TRIES_A_PASS * passed, self.snapshot.live), tried)
            if not len(untried):
                break
            fits, tried = fits | check(untried), np.concatenate([tried, untried])
        return fits

    def _among(self, slots: np.ndarray) -> tuple[list[int], "Ranker"]:
        """Those of the slots that are still there, and a ranker of them alone."""
        found = self.records(slots.tolist())
        records = [record.subset(slice(_MOST_FEATURES_READ)) for record in found.values()]
        return list(found), Ranker.of(records, self.recipe)

    def _best_of(self, rankings: Sequence[np.ndarray], count: int) -> np.ndarray:
        return np.unique(np.concatenate([best_slots(scores, count, self.snapshot.live) for scores in rankings]))

    def _expansions(self, views: Sequence[int], strength: Mapping[int, float]) -> list[np.ndarray]:
        """Query expansion: search again with the best verified results. They may match views that the query misses."""
        best = sorted(views, key=lambda slot: -strength[slot])[:_EXPANSIONS]
        most = _EXPANSION_FEATURES if self.recipe.settings.sampling == "learnt" else _MOST_FEATURES_READ
        return [
            fuse(
                self.matches(QueryFeatures.of(record.features[:most])),
                global_similarity(record.descriptors, self.snapshot),
                self.snapshot,
            )
            for record in self.records(best).values()
        ]


def _rankings(fused: np.ndarray, matches: Matches, factors: np.ndarray | None) -> list[np.ndarray]:
    """Those whose best pictures are worth verifying."""
    return [fused, matches.votes] if factors is None else [fused, matches.votes, fused * factors]


def _add_mirrored(fits: Fits, mirrored: Fits) -> None:
    for slot, fit in verified_fits(mirrored).items():
        if slot not in fits or fit.support > _MIRRORED_LEAD * fits[slot].support:
            fits[slot] = fit.mirrored()
