"""Search the samplers, forms, efforts, thresholds and caps for the settings that suit a budget best."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cbir.core.budget import Budget, limits_text
from cbir.core.errors import BudgetError
from cbir.core.progress import Progress, tracked
from cbir.core.settings import MODEL_BITS, Effort, Settings
from cbir.tuning.evaluators import Proxy
from cbir.tuning.metrics import Accuracy, Score
from cbir.tuning.study import Study, Trial

EFFORTS = (Effort(), Effort(512, 640, 20), Effort(400, 400, 12), Effort(320, 256, 8), Effort(240, 128, 4))
_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
# Higher thresholds are tried until so many in a row bring nothing. For finding a picture's source, they seldom do.
_PATIENCE, _PROXY_PATIENCE = 2, 1
_TREND = (1, 4, 16)  # the frontier shows the highest cap divided by each
_LEAST_CAP = 8
_NOISE = 2  # standard errors: the best of several settings leads by about that much through luck alone
_PLANNED_SHARE = 0.975
_WELL_USED = 0.9  # of a storage budget that binds
_ENOUGH_FEATURES = 0.7  # of the most that fit: if the standard form keeps as many, it is preferred
_QUERIES_AN_OPENING = 20  # under a time budget, opening a compact index may take as long as so many queries
_NOISE_ALLOWANCE = {"max_storage": 1.0, "max_memory": 1.03, "max_query_ms": 1.15}

Candidate = tuple[Settings, Effort]


class SettingSearch:
    """`loosest` has the loosest settings of each sampler, the index's own first.

    Unless every picture can be read again, only what pruning gives is considered.
    """

    def __init__(
        self,
        study: Study,
        budget: Budget,
        loosest: Sequence[Settings],
        stored: Settings,
        can_read: bool,
        progress: Progress,
    ) -> None:
        self._study, self._budget, self._loosest, self._stored = study, budget, loosest, stored
        self._can_read, self._progress = can_read, progress
        self._ceiling = loosest[0].max_features or max(study.storage.most_features(), 1)
        self._caps = range(min(_LEAST_CAP, self._ceiling), self._ceiling + 1)
        thresholds = {*_THRESHOLDS, stored.threshold} if study.evaluator else {stored.threshold}
        self._thresholds = sorted(each for each in thresholds if can_read or each >= stored.threshold)
        self._efforts = EFFORTS if budget.max_query_ms else EFFORTS[:1]
        self._patience = _PROXY_PATIENCE if isinstance(study.evaluator, Proxy) else _PATIENCE
        self._scores: dict[Candidate, Score | None] = {}

    def trial(self, settings: Settings, effort: Effort) -> Trial:
        trial, speed = self._study.trial(settings, effort, self._score(settings, effort)), self._study.speed
        if not speed:
            return trial
        query_ms = speed.query_ms(settings, effort) * self._budget.slowdown
        return replace(trial, query_ms=query_ms, memory=speed.memory(settings))

    def most_accurate(self) -> Trial:
        limit = self._budget.max_storage or math.inf
        storage_binds = self._bytes(self._families(with_compact=False)[0]) > limit
        ladders = self._ladders(self._contenders(self._families(with_compact=storage_binds)))
        if storage_binds and len(self._efforts) == 1:
            ladders = (self._until_room_is_left(ladder, limit) for ladder in ladders)
        candidates = [c for ladder in ladders for c in _climb(ladder, lambda c: self._units(c).mean(), self._patience)]
        # Where time binds as well, a smaller index with a more thorough query may be the better buy.
        if storage_binds and len({effort for _, effort in candidates}) == 1:
            whole = self._families(with_compact=True)
            candidates = [
                c for c in candidates if self._bytes(c[0]) >= _WELL_USED * limit or c[0] in whole
            ] or candidates
        best = max(map(self._units, candidates), key=np.mean)
        gaps = {candidate: Accuracy.mean_of("", best - self._units(candidate)) for candidate in candidates}
        as_good = [c for c, gap in gaps.items() if gap.value <= _NOISE * gap.standard_error]
        return self.trial(*self._least_disruptive(as_good))

    def smallest_keeping(self, wanted: float, is_share: bool) -> Trial:
        wanted *= self._accuracy(self._loosest[0], EFFORTS[0]) if is_share else 1

        def merit(candidate: Candidate) -> tuple[float, float]:
            return min(self._accuracy(*candidate), wanted), -self._bytes(candidate[0])

        candidates = [
            candidate
            for ladder in self._ladders(self._families(with_compact=True))
            for candidate in _climb(((self._smallest(*c, wanted), c[1]) for c in ladder), merit, self._patience)
        ]
        choice = self.trial(*max(candidates, key=merit))
        assert choice.accuracy
        if choice.accuracy.value < wanted:
            within = " within that budget" if self._budget.limits else ""
            reached = math.floor(choice.accuracy.value * 1000) / 1000
            raise BudgetError(
                f"no setting{within} reaches {choice.accuracy.name} {wanted:.4g}: "
                f"the most that can be met is {reached}",
                {"min_accuracy": reached},
            )
        return choice

    def tried(self, choice: Settings) -> list[Trial]:
        """From the largest down, with a few caps added to the choice's sampler and form, to show the trend."""
        caps = [cap for divisor in _TREND if (cap := self._ceiling // divisor) in self._caps]
        for cap in tracked(caps, len(caps), "Tracing the frontier", self._progress):
            self._score(self._cut(choice, self._thresholds[0], cap), EFFORTS[0])
        return sorted((self.trial(*tried) for tried in list(self._scores)), key=lambda trial: -trial.bytes)

    def _families(self, with_compact: bool) -> list[Settings]:
        """The loosest settings of each sampler in each form. Leaving the compact form takes the pictures."""
        forms = [False, True] if with_compact or self._stored.compact else [False]
        if self._stored.compact and not self._can_read:
            forms = [True]
        plain = [replace(loosest, compact=compact) for loosest in self._loosest for compact in forms]
        return [family for settings in plain for family in self._with_each_embedding(settings, with_compact)]

    def _contenders(self, families: list[Settings]) -> list[Settings]:
        """Where only storage is limited, a standard form that holds far fewer features than its compact one is out."""
        if self._budget.limits.keys() != {"max_storage"}:
            return families

        def features(family: Settings) -> int:
            largest = next(self._largest_that_fit(family, EFFORTS[0]), None)
            return self._study.storage.size(largest[0])[0] if largest else 0

        def is_out(family: Settings) -> bool:
            twin = replace(family, compact=True)
            return (
                not family.compact and twin in families and not self._holds(family, _ENOUGH_FEATURES * features(twin))
            )

        return [family for family in families if not is_out(family)]

    def _holds(self, family: Settings, features: float) -> bool:
        """Whether some cap both fits and keeps so many. Sizing is slow, so it stops at the first cap that tells."""
        caps, threshold = self._caps, self._thresholds[0]
        while caps:
            middle = len(caps) // 2
            fits = not self._misfits(family, threshold, EFFORTS[0], caps[middle])
            is_enough = self._study.storage.size(self._cut(family, threshold, caps[middle]))[0] >= features
            if fits == is_enough:
                return fits
            caps = caps[middle + 1 :] if fits else caps[:middle]
        return False

    def _with_each_embedding(self, settings: Settings, storage_binds: bool) -> list[Settings]:
        """From the most bytes down to none. With no pictures to judge by, the embedding stays as it is."""
        if not (settings.has_model and self._study.speed):
            return [settings]
        options = [settings]
        if settings.compact:
            options = [replace(settings, model_bits=bits) for bits in reversed(MODEL_BITS)]
            options = [each for each in options if self._can_read or each.keeps_subset_of(self._stored)]
        is_short = storage_binds or self._budget.max_memory or self._budget.max_query_ms
        return [*options, settings.without_model()] if is_short else options

    def _ladders(self, families: Sequence[Settings]) -> Iterator[Iterator[Candidate]]:
        """For each family, at each effort until time no longer binds: what fits at ever higher thresholds."""
        self._refuse_if_impossible(families)
        for family in tracked(families, len(families), "Measuring", self._progress):
            for effort in self._efforts:
                yield self._largest_that_fit(family, effort)
                fitting = self._fitting_caps(family, self._thresholds[0], effort)
                if fitting == len(self._caps):
                    break
                if "max_query_ms" not in self._misfits(family, self._thresholds[0], effort, self._caps[fitting]):
                    break

    def _largest_that_fit(self, family: Settings, effort: Effort) -> Iterator[Candidate]:
        seen = set()
        for threshold in self._thresholds:
            fitting = self._fitting_caps(family, threshold, effort)
            settings = self._cut(family, threshold, self._caps[fitting - 1])
            # Below the floor, every threshold keeps the same features.
            if fitting and (size := self._study.storage.size(settings)) not in seen:
                seen.add(size)
                yield settings, effort

    def _until_room_is_left(self, ladder: Iterator[Candidate], limit: float) -> Iterator[Candidate]:
        """Once the highest cap leaves the budget ill used, higher thresholds leave more, and would not be chosen."""
        for settings, effort in ladder:
            yield settings, effort
            if settings.max_features == self._loosest[0].max_features and self._bytes(settings) < _WELL_USED * limit:
                return

    def _fitting_caps(self, family: Settings, threshold: float, effort: Effort) -> int:
        """How many of the caps fit the budget."""
        misfits = functools.partial(self._misfits, family, threshold, effort)
        if not misfits(self._caps[-1]):
            return len(self._caps)
        return bisect.bisect_left(self._caps, True, key=lambda cap: bool(misfits(cap)))

    def _refuse_if_impossible(self, families: Sequence[Settings]) -> None:
        limits, shortfalls = self._budget.limits, []
        for family in families:
            cheapest = self._cut(family, self._thresholds[0], self._caps[0]), self._efforts[-1]
            over = {field: cost for field, limit in limits.items() if (cost := self._cost(field, *cheapest)) > limit}
            if not over:
                return
            shortfalls.append(over)
        nearest = min(shortfalls, key=lambda over: math.prod(cost / limits[field] for field, cost in over.items()))
        least = {field: _rounded_up(cost * _NOISE_ALLOWANCE[field]) for field, cost in nearest.items()}
        raise BudgetError(f"no setting fits that budget: the smallest that can be met is {limits_text(least)}", least)

    def _least_disruptive(self, candidates: Sequence[Candidate]) -> Candidate:
        """Of settings that noise cannot tell apart, one that keeps the model, reads no picture and discards little."""
        features = {settings: max(self._study.storage.size(settings)[0], 1) for settings, _ in candidates}

        def disruption(candidate: Candidate) -> tuple[float, ...]:
            settings = candidate[0]
            share, reads_pictures = (
                features[settings] / max(features.values()),
                not settings.keeps_subset_of(self._stored),
            )
            tier = int(math.log(share, _WELL_USED))
            return (
                not settings.has_model,
                reads_pictures,
                share < _ENOUGH_FEATURES,
                settings.compact,
                tier,
                settings.threshold,
            )

        return min(candidates, key=disruption)

    def _smallest(self, largest: Settings, effort: Effort, wanted: float) -> Settings:
        """The lowest cap that keeps the accuracy, or the largest if none does."""
        if self._accuracy(largest, effort) < wanted:
            return largest
        ladder = sorted({round(cap) for cap in np.geomspace(self._caps[0], largest.max_features or self._ceiling, 48)})
        options = [self._cut(largest, largest.threshold, cap) for cap in ladder]
        return options[bisect.bisect_left(options[:-1], True, key=lambda s: self._accuracy(s, effort) >= wanted)]

    def _cut(self, family: Settings, threshold: float, cap: int) -> Settings:
        cap = self._loosest[0].max_features if cap == self._ceiling else cap
        return replace(family, threshold=threshold, max_features=cap)

    def _misfits(self, family: Settings, threshold: float, effort: Effort, cap: int) -> list[str]:
        settings = self._cut(family, threshold, cap)
        # Pictures that are yet to come will differ a little from the sample.
        share = _PLANNED_SHARE if self._budget.images and cap > self._caps[0] else 1
        return [f for f, limit in self._budget.limits.items() if self._cost(f, settings, effort) > share * limit]

    def _bytes(self, settings: Settings) -> int:
        return self._study.storage.size(settings)[1]

    def _cost(self, field: str, settings: Settings, effort: Effort) -> float:
        speed = self._study.speed
        if field == "max_storage" or speed is None:
            return self._bytes(settings)
        if field == "max_memory":
            return speed.memory(settings)
        query_ms = max(speed.query_ms(settings, effort), speed.opening_ms(settings) / _QUERIES_AN_OPENING)
        return query_ms * self._budget.slowdown

    def _score(self, settings: Settings, effort: Effort) -> Score | None:
        if (settings, effort) not in self._scores:
            evaluator = self._study.evaluator
            self._scores[settings, effort] = evaluator.score(settings, effort) if evaluator else None
        return self._scores[settings, effort]

    def _units(self, candidate: Candidate) -> np.ndarray:
        score = self._score(*candidate)
        return score.units if score else np.zeros(1)

    def _accuracy(self, settings: Settings, effort: Effort) -> float:
        score = self._score(settings, effort)
        return score.accuracy.value if score else 0.0


def _climb(ladder: Iterator[Candidate], merit: Callable[[Candidate], Any], patience: int) -> list[Candidate]:
    """The candidates, for as long as they go on getting better."""
    climbed: list[Candidate] = []
    for candidate in ladder:
        climbed.append(candidate)
        if max(climbed, key=merit) not in climbed[-patience:]:
            break
    return climbed


def _rounded_up(value: float) -> float:
    step = 10 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / step) * step
