"""Measuring and tuning: `index.tuner`."""

import contextlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from cbir.core.budget import Budget
from cbir.core.progress import Progress, silent
from cbir.core.types import Confirm, PathName, as_question
from cbir.indexing.retune import check_output, require_consent, retune
from cbir.store.folder import Store
from cbir.store.info import Info, read_info
from cbir.tuning.checking import BudgetCheck, check_budget
from cbir.tuning.pool import Labour
from cbir.tuning.study import Evidence, stored_recipe
from cbir.tuning.sweep import Sweep, sweep
from cbir.tuning.tune import Plan, tune
from cbir.workers.pool import Workers


class Tuner:
    """`evidence` says where accuracy comes from; by default, from distorted copies of the pictures."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def sweep(
        self,
        thresholds: Sequence[float] = (),
        *,
        max_features: Sequence[int] = (),
        saliency: Sequence[str] = (),
        sampling: Sequence[str] = (),
        evidence: Evidence | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Sweep:
        """Measure every combination: by default the thresholds 0, 0.1 ... 0.9, with the index's other settings."""
        labour = Labour(Workers(workers), progress)
        return sweep(self._store, thresholds, max_features, saliency, sampling, evidence or Evidence(), labour)

    def plan(
        self,
        budget: Budget | None = None,
        *,
        min_accuracy: float | str | None = None,
        evidence: Evidence | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Plan:
        """The most accurate settings within the budget or, with `min_accuracy`, the smallest that keep it.

        It changes nothing. If no settings will do, it raises BudgetError.
        """
        labour = Labour(Workers(workers), progress)
        return tune(self._store, budget or Budget(), min_accuracy, evidence or Evidence(), labour)

    def apply(
        self,
        plan: Plan,
        *,
        output: PathName | None = None,
        confirm: bool | Confirm = False,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Info:
        """Give the index the plan's settings, all at once, or write such an index to `output` and leave this one.

        In place it discards features, or reads every picture again, so `confirm` has to agree.
        """
        folder = None if output is None else Path(output).expanduser().resolve()
        if folder:
            check_output(folder)
        with contextlib.nullcontext() if folder else self._store.locked():
            choice = plan.choice
            if not folder:
                require_consent(stored_recipe(self._store).settings, choice.settings, as_question(confirm))
            state = {"effort": asdict(choice.effort), "budget": asdict(plan.budget)}
            retune(self._store, choice.settings, state, folder, plan.budget.max_storage, Workers(workers), progress)
        return read_info(Store(folder) if folder else self._store)

    def check(self, *pictures: PathName, budget: Budget | None = None) -> BudgetCheck:
        """Measure the index on this machine against its own budget, or another, querying with any pictures given."""
        return check_budget(self._store, pictures, budget)
