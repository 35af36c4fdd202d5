"""Find the most accurate settings within a budget, or the smallest that keep an accuracy."""

import math
import os
from dataclasses import asdict, dataclass, replace
from typing import Any

from cbir.core.budget import Budget
from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import option
from cbir.core.settings import LEARNT_FEATURES, Settings
from cbir.store.folder import Store
from cbir.tuning.search import SettingSearch
from cbir.tuning.study import Evidence, Trial, open_study, stored_recipe
from cbir.tuning.usage import program_bytes
from cbir.workers.batch import BatchReader

# Settings are compared on the same queries, so choosing one takes fewer than measuring its accuracy does.
_SIMULATED_QUERIES, _SHOTS_A_PICTURE = 200, 2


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
    has_items = bool(store.catalogue.totals().items)
    variants = [stored] if has_items else [loosest, *_with_learnt_sampling(loosest, store)]
    if not (target or evidence.queries or evidence.groups or evidence.classes):
        simulated = min(_SIMULATED_QUERIES, _SHOTS_A_PICTURE * store.catalogue.totals().pictures)
        evidence = replace(evidence, queries=simulated)
    is_rough = not (budget.max_memory or budget.max_query_ms)
    with open_study(store, variants, evidence, reader, budget.images, as_copy, is_rough) as study:
        if not study.speed and (target or budget.limits.keys() != {"max_storage"}):
            raise CbirError(
                f"the pictures are offline or are items, and only {option('max_storage')} can do without their pixels"
            )
        can_read = bool(study.speed) and not has_items
        search = SettingSearch(study, budget, variants if can_read else [stored], stored, can_read, reader.progress)
        choice = search.smallest_keeping(*target) if target else search.most_accurate()
        current = search.trial(stored, state.effort)
        tried = search.tried(choice.settings)
        frontier = _frontier(choice, tried)
        startup_ms = study.speed.startup_ms(choice.settings) * budget.slowdown if study.speed else None
    planned = budget.planned_for(study.storage.pictures)
    return Plan(planned, choice, current, frontier, tried, startup_ms, program_bytes(), study.notes)


def _with_learnt_sampling(loosest: Settings, store: Store) -> list[Settings]:
    """It gives the most for each byte, but changing to it takes every picture."""
    if loosest.sampling == "learnt" or loosest.features not in LEARNT_FEATURES:
        return []
    return [replace(loosest, sampling="learnt")] if all(map(os.path.exists, store.files.stats())) else []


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
