"""Find the most accurate settings within a budget, or the smallest that keep an accuracy."""

import bisect
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cbir.core.budget import Budget, limits_text
from cbir.core.errors import BudgetError, CbirError, UsageError
from cbir.core.interface import option
from cbir.core.progress import Progress, tracked
from cbir.core.settings import Effort, Settings
from cbir.store.folder import Store
from cbir.tuning.evaluators import Score
from cbir.tuning.metrics import Accuracy
from cbir.tuning.study import Evidence, Study, Trial, open_study, stored_recipe
from cbir.tuning.usage import program_bytes
from cbir.workers.batch import BatchReader

EFFORTS = (Effort(), Effort(512, 640, 20), Effort(400, 400, 12), Effort(320, 256, 8), Effort(240, 128, 4))
_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8)
_LEAST_CAP = 8
_NOISE = 2  # standard errors: the best of several settings leads by about that much through luck alone
_PLANNED_SHARE = 0.975
_WELL_USED = 0.9  # of a storage budget that binds
_NOISE_ALLOWANCE = {"max_storage": 1.0, "max_memory": 1.03, "max_query_ms": 1.15}


@dataclass(frozen=True)
class Plan:
    """A choice of settings. Nothing has changed until it is applied."""

    budget: Budget
    choice: Trial
    current: Trial
    """The index's present settings, for the same number of pictures."""
    frontier: list[Trial]
    """From the largest down: the choice, and the other settings tried that nothing smaller and faster beats."""
    tried: list[Trial]
    startup_ms: float | None
    program_bytes: int
    notes: list[str]

    @property
    def reads_pictures(self) -> bool:
        """Whether the choice needs features that the index does not hold."""
        return not self.choice.settings.keeps_subset_of(self.current.settings)

    def to_dict(self) -> dict[str, Any]:
        return {
            "budget": asdict(self.budget),
            "choice": self.choice.to_dict(),
            "current": self.current.to_dict(),
            "frontier": [trial.to_dict() for trial in self.frontier],
            "reads_pictures": self.reads_pictures,
            "startup_ms": self.startup_ms and round(self.startup_ms),
            "program_bytes": self.program_bytes,
            "notes": self.notes,
        }


def tune(
    store: Store,
    budget: Budget,
    min_accuracy: float | str | None,
    evidence: Evidence,
    reader: BatchReader,
    as_copy: bool,
) -> Plan:
    """`min_accuracy` is in the evaluator's own unit, or a share of the loosest setting's, such as "98%"."""
    state = store.catalogue.state()
    if budget == Budget() and min_accuracy is None and state.budget:
        budget = state.budget
    if not budget.limits and min_accuracy is None:
        limits = ", ".join(map(option, ("max_storage", "max_memory", "max_query_ms", "device")))
        raise UsageError(f"say what to tune to: {limits} or {option('min_accuracy')}")
    target = None if min_accuracy is None else _parse_accuracy(min_accuracy)
    stored = stored_recipe(store).settings
    ceiling = stored.max_features and max(stored.max_features, Settings().max_features)
    loosest = replace(stored, threshold=0.0, max_features=ceiling)
    with open_study(store, [loosest], evidence, reader, budget.images, as_copy) as study:
        if not study.speed and (target or budget.limits.keys() != {"max_storage"}):
            raise CbirError(
                f"the pictures are offline, and only {option('max_storage')} can do without them: connect their drive"
            )
        search = _Search(study, budget, loosest if study.speed else stored, stored, reader.progress)
        search.refuse_if_impossible()
        choice = search.smallest_keeping(*target) if target else search.most_accurate()
        current = search.trial(stored, state.effort)
        tried = search.tried()
        frontier = _frontier(choice, tried)
        startup_ms = study.speed.usage.startup_ms * budget.slowdown if study.speed else None
    planned = budget.planned_for(study.storage.pictures)
    return Plan(planned, choice, current, frontier, tried, startup_ms, program_bytes(), study.notes)


def _parse_accuracy(text: float | str) -> tuple[float, bool]:
    """The number, and whether it is a share."""
    written = str(text).strip().replace(",", ".")
    try:
        value = float(written.removesuffix("%"))
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise UsageError(
            f"{option('min_accuracy')} is {text!r}: give a score such as 3.8, or a share of the best such as 98%"
        )
    return (value / 100, True) if written.endswith("%") else (value, False)


class _Search:
    def __init__(self, study: Study, budget: Budget, loosest: Settings, stored: Settings, progress: Progress) -> None:
        self._study, self._budget, self._loosest, self._stored, self._progress = (
            study,
            budget,
            loosest,
            stored,
            progress,
        )
        self._ceiling = loosest.max_features or max(study.storage.most_features(), 1)
        self._caps = range(min(_LEAST_CAP, self._ceiling), self._ceiling + 1)
        self._thresholds = sorted({*_THRESHOLDS, stored.threshold}) if study.evaluator else [stored.threshold]
        self._efforts = EFFORTS if budget.max_query_ms else EFFORTS[:1]
        self._scores: dict[tuple[Settings, Effort], Score | None] = {}

    def trial(self, settings: Settings, effort: Effort) -> Trial:
        trial = self._study.trial(settings, effort, self._score(settings, effort))
        if not self._study.speed:
            return trial
        query_ms, memory = (self._cost(field, settings, effort) for field in ("max_query_ms", "max_memory"))
        return replace(trial, query_ms=query_ms, memory=int(memory))

    def refuse_if_impossible(self) -> None:
        cheapest = self._settings(self._thresholds[0], self._caps[0]), self._efforts[-1]
        over = {f: cost for f, limit in self._budget.limits.items() if (cost := self._cost(f, *cheapest)) > limit}
        if over:
            least = {field: _rounded_up(cost * _NOISE_ALLOWANCE[field]) for field, cost in over.items()}
            asks = limits_text(least)
            raise BudgetError(f"no setting fits that budget: the smallest that can be met is {asks}", least)

    def most_accurate(self) -> Trial:
        candidates = list(self._largest_that_fit())
        limit = self._budget.max_storage
        if limit and self._cost("max_storage", self._loosest, EFFORTS[0]) > limit:
            filling = [c for c in candidates if self._cost("max_storage", *c) >= _WELL_USED * limit]
            # Where time binds as well, a smaller index with a more thorough query may be the better buy.
            candidates = candidates if len({effort for _, effort in candidates}) > 1 else filling or candidates
        # Of those that noise cannot tell from the best, take one that needs no new extraction and discards little.
        sizes = {settings: self._cost("max_storage", settings, effort) for settings, effort in candidates}
        tiers = {settings: int(math.log(size / max(sizes.values()), _WELL_USED)) for settings, size in sizes.items()}
        candidates.sort(key=lambda c: (not c[0].keeps_subset_of(self._stored), tiers[c[0]], c[0].threshold))
        scores = [self._score(*c) for c in tracked(candidates, len(candidates), "Measuring", self._progress)]
        units = [score.units if score else np.zeros(1) for score in scores]
        gaps = (Accuracy.mean_of("", max(units, key=np.mean) - own) for own in units)
        return next(
            self.trial(*c) for c, gap in zip(candidates, gaps, strict=True) if gap.value <= _NOISE * gap.standard_error
        )

    def smallest_keeping(self, wanted: float, is_share: bool) -> Trial:
        wanted *= self._accuracy(self._loosest, EFFORTS[0]) if is_share else 1
        candidates, enough = list(self._largest_that_fit()), []
        for largest, effort in tracked(candidates, len(candidates), "Measuring", self._progress):
            if self._accuracy(largest, effort) >= wanted:
                enough.append((self._smallest(largest, effort, wanted), effort))
        if not enough:
            best = self.trial(*max(candidates, key=lambda c: self._accuracy(*c))).accuracy
            assert best
            within = " within that budget" if self._budget.limits else ""
            reached = math.floor(best.value * 1000) / 1000
            raise BudgetError(
                f"no setting{within} reaches {best.name} {wanted:.4g}: the most that can be met is {reached}",
                {"min_accuracy": reached},
            )
        return self.trial(*min(enough, key=lambda c: self._cost("max_storage", *c)))

    def tried(self) -> list[Trial]:
        """From the largest down, with a few caps added to show the trend."""
        halvings = [cap for step in range(5) if (cap := self._ceiling >> step) in self._caps]
        for cap in tracked(halvings, len(halvings), "Tracing the frontier", self._progress):
            self._score(self._settings(self._thresholds[0], cap), EFFORTS[0])
        return sorted((self.trial(*tried) for tried in list(self._scores)), key=lambda trial: -trial.bytes)

    def _largest_that_fit(self) -> Iterator[tuple[Settings, Effort]]:
        """For each threshold the highest cap, at each effort until time no longer binds."""
        for effort in tracked(self._efforts, len(self._efforts), "Predicting costs", self._progress):
            seen, time_binds = set(), False
            for threshold in self._thresholds:
                misfits = functools.partial(self._misfits, threshold, effort)
                fitting = _count_until(self._caps, misfits)
                time_binds |= fitting < len(self._caps) and "max_query_ms" in misfits(self._caps[fitting])
                settings = self._settings(threshold, self._caps[fitting - 1])
                # Below the floor, every threshold keeps the same features.
                if fitting and (size := self._study.storage.size(settings)) not in seen:
                    seen.add(size)
                    yield settings, effort
            if not time_binds:
                return self._progress("Predicting costs", 1, 1)
        return None

    def _smallest(self, largest: Settings, effort: Effort, wanted: float) -> Settings:
        ladder = sorted({round(cap) for cap in np.geomspace(self._caps[0], largest.max_features or self._ceiling, 48)})
        options = [self._settings(largest.threshold, cap) for cap in ladder]
        return options[bisect.bisect_left(options[:-1], True, key=lambda s: self._accuracy(s, effort) >= wanted)]

    def _settings(self, threshold: float, cap: int) -> Settings:
        cap = self._loosest.max_features if cap == self._ceiling else cap
        return replace(self._loosest, threshold=threshold, max_features=cap)

    def _misfits(self, threshold: float, effort: Effort, cap: int) -> list[str]:
        settings = self._settings(threshold, cap)
        # Pictures that are yet to come will differ a little from the sample.
        share = _PLANNED_SHARE if self._budget.images and cap > self._caps[0] else 1
        return [f for f, limit in self._budget.limits.items() if self._cost(f, settings, effort) > share * limit]

    def _cost(self, field: str, settings: Settings, effort: Effort) -> float:
        speed = self._study.speed
        if field == "max_storage" or speed is None:
            return self._study.storage.size(settings)[1]
        return (
            speed.memory(settings)
            if field == "max_memory"
            else speed.query_ms(settings, effort) * self._budget.slowdown
        )

    def _score(self, settings: Settings, effort: Effort) -> Score | None:
        if (settings, effort) not in self._scores:
            evaluator = self._study.evaluator
            self._scores[settings, effort] = evaluator.score(settings, effort) if evaluator else None
        return self._scores[settings, effort]

    def _accuracy(self, settings: Settings, effort: Effort) -> float:
        score = self._score(settings, effort)
        return score.accuracy.value if score else 0.0


def _count_until(values: Sequence[int], stop: Callable[[int], object]) -> int:
    """How many values come before the first that stops, given that all after it do too."""
    return bisect.bisect_left(values, True, key=lambda value: bool(stop(value))) if stop(values[-1]) else len(values)


def _frontier(choice: Trial, tried: list[Trial]) -> list[Trial]:
    shown = [choice]
    for trial in tried:
        is_near = any(o.effort == trial.effort and abs(math.log(o.bytes / trial.bytes)) < 0.1 for o in shown)
        if not is_near and not any(_beats(other, trial) for other in tried):
            shown.append(trial)
    return sorted(shown, key=lambda trial: -trial.bytes)


def _beats(one: Trial, other: Trial) -> bool:
    if not (one.accuracy and other.accuracy) or one.accuracy.value <= other.accuracy.value:
        return False
    return one.bytes <= other.bytes and one.effort.features <= other.effort.features


def _rounded_up(value: float) -> float:
    step = 10 ** (math.floor(math.log10(value)) - 2)
    return math.ceil(value / step) * step
