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

from cbir.core.records import Record
from cbir.describe.query import Query, QueryFeatures
from cbir.describe.recipe import Recipe
from cbir.search.bag_of_features import tfidf_cosines
from cbir.search.candidates import Candidates, all_candidates, few_candidates
from cbir.search.confidence import Evidence, evidence
from cbir.search.distinct import SLOTS_A_RESULT, best_distinct
from cbir.search.exhaustive import match_exhaustively
from cbir.search.fusion import blend, fuse, global_similarity, votes_over_chance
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
_PICTURES_A_ROUND = 64
_NOMINEES, _FIRST_PASS_NOMINEES = 1.5, 0.375  # for each place on the shortlist, by the fused score and again by votes
_FEWEST_NOMINEES, _FEW_FEATURES = 12, 128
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
    """Of one pass. The arrays and the fits go by the candidates' rows."""

    candidates: Candidates
    matches: Matches
    scores: np.ndarray
    fits: Fits
    fused: np.ndarray
    """What ranks the unverified pictures, before any model's factors. Confidence is calibrated on it."""


@dataclass(frozen=True, eq=False)
class Ranker:
    snapshot: Snapshot
    recipe: Recipe
    records: Records
    layout: Layout | None = None

    @classmethod
    def of(cls, records: Sequence[Record], recipe: Recipe) -> Ranker:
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
        wanted = (top + (unlisted is not None)) * (SLOTS_A_RESULT if self.layout else 1)
        candidates, matches, scores, fits, fused = self._search(passes, wanted, shortlist, ranking)
        verified, eligible, slots = verified_fits(fits), candidates.live, candidates.slots
        if verified_only:
            eligible = np.isin(np.arange(len(eligible)), list(verified))
        eligible = eligible if unlisted is None else eligible & ~unlisted[slots]
        rows = best_distinct(scores, top, eligible, self.layout and self.layout.at(slots), verified).tolist()
        lead = leads(fused, verified, candidates.live)
        each = evidence(rows, fits, candidates, lead, matches.query_features, self.snapshot)
        return [
            Ranked(int(slots[r]), float(scores[r]), verified.get(r), own) for r, own in zip(rows, each, strict=True)
        ]

    def slots(self, passes: Iterable[Query], top: int, shortlist: int) -> tuple[np.ndarray, np.ndarray]:
        """Only the order of `rank`, and whether each is verified, which is much cheaper for a long list."""
        candidates, _, scores, fits, _ = self._search(passes, top, shortlist, None)
        rows = best_slots(scores, top, candidates.live)
        return candidates.slots[rows], np.isin(rows, list(verified_fits(fits)))

    def matches(self, features: QueryFeatures) -> Matches:
        hits = budgeted_search(features, self.snapshot)
        return cast_votes(hits, features, self.recipe.vocabulary.idf, self.snapshot.feature_counts)

    def _search(self, passes: Iterable[Query], top: int, shortlist: int, ranking: str | None) -> _Outcome:
        is_costly = False
        for query in passes:
            outcome = self._one_pass(replace(query, mirrored=None) if is_costly else query, top, shortlist, ranking)
            matches = outcome.matches
            fits = {int(outcome.candidates.slots[row]): fit for row, fit in verified_fits(outcome.fits).items()}
            # In a large or a repetitive collection, a further pass is not mirrored, nor made once a copy is found.
            is_costly = matches.is_repetitive or not matches.is_complete
            # Where a pattern has already used up the budget of hits, more features would only match more of it.
            is_swamped = matches.is_repetitive and not matches.is_complete and not self.snapshot.is_large
            if is_swamped or self._other_views(query, fits) or (is_costly and fits):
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
        if (ranking or self._usual_ranking()) == "bof":
            return self._by_bag_of_features(query, top, shortlist)
        if self.snapshot.is_large:
            candidates, matches = few_candidates(query, self.snapshot, self.recipe, top)
            fused, fits = self._rank_nominees(query, candidates, top, shortlist)
        else:
            matches = self.matches(query.features)
            candidates = all_candidates(query, matches, self.snapshot, self.recipe)
            if matches.is_complete or len(self.snapshot) <= 2 * _NOMINEES * shortlist:
                fused, fits = self._rank_directly(query, matches, candidates, top, shortlist)
            else:
                flipped = self.matches(query.mirrored).votes if query.mirrored else None
                fused, fits = self._rank_nominees(query, replace(candidates, mirrored_votes=flipped), top, shortlist)
        order = fused if candidates.factors is None else (fused * candidates.factors) ** _MODEL_SCORE_POWER
        return _Outcome(candidates, matches, final_scores(order, fits, candidates.similarity), fits, fused)

    def _by_bag_of_features(self, query: Query, top: int, shortlist: int) -> _Outcome:
        matches, scores = self.matches(query.features), tfidf_cosines(query.features.words[:, 0], self.snapshot)
        candidates = all_candidates(query, matches, self.snapshot, self.recipe.without_model())
        check = partial(self._verify_stored, query.size, query.features, candidates.slots)
        if matches.is_complete:
            check = partial(self._verify_matched, query.size, query.features, matches)
        first = candidates.best_of([scores], shortlist)
        fits = _verify_further(check, matches.votes, candidates.live, first, check(first), top)
        return _Outcome(candidates, matches, scores, fits, hinted(candidates.fused, fits))

    def _rank_directly(
        self, query: Query, matches: Matches, candidates: Candidates, top: int, shortlist: int
    ) -> tuple[np.ndarray, Fits]:
        """Each slot's fused score as if it were not verified, and the fits. The candidates are all the slots."""

        def verify_from(first: np.ndarray, features: QueryFeatures, own: Matches) -> Fits:
            check = partial(self._verify_matched, query.size, features, own)
            return _verify_further(check, own.votes, candidates.live, first, check(first), top)

        fused, factors = candidates.fused, candidates.factors
        first = candidates.best_of(candidates.rankings(fused), math.ceil(shortlist / 2))
        fits = verify_from(first, query.features, matches)
        if query.mirrored and shortlist:
            mirrored = self.matches(query.mirrored)
            first = candidates.best_of([mirrored.votes], math.ceil(shortlist / 4))
            first = first[mirrored.votes[first] > _LEAST_MIRRORED_VOTES * matches.votes[first]]
            first = first[mirrored.starts[first + 1] - mirrored.starts[first] >= MIN_INLIERS]
            _add_mirrored(fits, verify_from(first, query.mirrored, mirrored))
        if query.points is not None and not (matches.is_repetitive or self._other_views(query, fits)):
            promise = hinted(fused if factors is None else fused * factors, fits)
            fits |= self._match_exhaustively(query, promise, fits, shortlist)
        fused = hinted(fused, fits)
        if matches.is_complete and len(verified_fits(fits)) < top:
            strength = strengths(fits, candidates.similarity)
            fused = blend(fused, self._expansions(self._other_views(query, fits), strength))
        return fused, fits

    def _rank_nominees(self, query: Query, candidates: Candidates, top: int, shortlist: int) -> tuple[np.ndarray, Fits]:
        """As `_rank_directly`, by the candidates' rows."""
        fused, factors = candidates.fused, candidates.factors
        count = max(math.ceil(shortlist * self._nominees_a_place(query)), _FEWEST_NOMINEES)
        nominees = candidates.best_of(candidates.rankings(fused), count)
        nominees = np.union1d(nominees, candidates.best_of([candidates.similarity], count // 2))
        if candidates.mirrored_votes is not None:
            nominees = np.union1d(nominees, candidates.best_of([candidates.mirrored_votes], count // 4))
        rows, few = self._among(nominees, candidates.slots)
        matches, similarity = few.matches(query.features), candidates.similarity[rows]
        votes = votes_over_chance(matches, few.snapshot)
        own = Candidates(
            few.snapshot.ids, few.snapshot.live, votes, similarity, None if factors is None else factors[rows]
        )
        among_few, final_fits = few._rank_directly(query, matches, own, top, shortlist)
        # The rest follow the nominees, in their first order, unless a model is yet to have its say.
        scores = among_few.min(initial=1) * fused / (1 + fused) if factors is None else fused
        scores[rows] = among_few

        fits = {rows[slot]: fit for slot, fit in final_fits.items()}
        flipped = {row: fit for row, fit in fits.items() if fit.is_mirrored}
        straight = {row: fit for row, fit in fits.items() if not fit.is_mirrored}
        check = partial(self._verify_stored, query.size, query.features, candidates.slots)
        fits |= _verify_further(check, candidates.votes, candidates.live, nominees, straight, top)
        if query.mirrored and candidates.mirrored_votes is not None:
            check = partial(self._verify_stored, query.size, query.mirrored, candidates.slots)
            further = _verify_further(check, candidates.mirrored_votes, candidates.live, nominees, flipped, top)
            _add_mirrored(fits, {row: fit for row, fit in further.items() if row not in flipped})
        return scores, fits

    def _nominees_a_place(self, query: Query) -> float:
        """With few features a picture, the votes single out less, and each nominee costs less to read."""
        if not query.is_last:
            return _FIRST_PASS_NOMINEES
        features = np.clip(self.snapshot.mean_features, _FEW_FEATURES, USUAL_FEATURES)
        return _NOMINEES * math.sqrt(USUAL_FEATURES / features)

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

    def _verify_matched(
        self, size: tuple[int, int], features: QueryFeatures, matches: Matches, slots: np.ndarray
    ) -> Fits:
        return verify(matches, slots, features.geometry, size, self.snapshot)

    def _verify_stored(
        self, size: tuple[int, int], features: QueryFeatures, slots: np.ndarray, rows: np.ndarray
    ) -> Fits:
        """Verify these rows of the slots from their stored features, as the query's matches are not complete."""
        fits: Fits = {}
        for start in range(0, len(rows), _PICTURES_A_ROUND):
            found, few = self._among(rows[start : start + _PICTURES_A_ROUND], slots)
            among_few = few._verify_matched(size, features, few.matches(features), np.arange(len(found)))
            fits |= {found[slot]: fit for slot, fit in among_few.items()}
        return fits

    def _among(self, rows: np.ndarray, slots: np.ndarray) -> tuple[list[int], Ranker]:
        """Those of these rows of the slots whose pictures are still there, and a ranker of them alone."""
        found = self.records(slots[rows].tolist())
        present = [row for row in rows.tolist() if slots[row] in found]
        records = [found[slots[row]].subset(slice(_MOST_FEATURES_READ)) for row in present]
        return present, Ranker.of(records, self.recipe)

    def _expansions(self, views: Sequence[int], strength: Mapping[int, float]) -> list[np.ndarray]:
        """Query expansion: search again with the best verified results. They may match views that the query misses."""
        best = sorted(views, key=lambda slot: -strength[slot])[:_EXPANSIONS]
        most = _EXPANSION_FEATURES if self.recipe.settings.sampling == "learnt" else _MOST_FEATURES_READ
        return [
            fuse(
                votes_over_chance(self.matches(QueryFeatures.of(record.features[:most])), self.snapshot),
                global_similarity(record.descriptors, self.snapshot),
            )
            for record in self.records(best).values()
        ]


def _verify_further(
    check: Callable[[np.ndarray], Fits], votes: np.ndarray, live: np.ndarray, tried: np.ndarray, fits: Fits, top: int
) -> Fits:
    """Go on down the votes while more results are wanted, and enough of the candidates pass."""
    while 0 < (passed := len(verified_fits(fits))) < top:
        untried = np.setdiff1d(best_slots(votes, _TRIES_A_PASS * passed, live), tried)
        if not len(untried):
            break
        fits, tried = fits | check(untried), np.concatenate([tried, untried])
    return fits


def _add_mirrored(fits: Fits, mirrored: Fits) -> None:
    for slot, fit in verified_fits(mirrored).items():
        if slot not in fits or fit.support > _MIRRORED_LEAD * fits[slot].support:
            fits[slot] = fit.mirrored()
