"""Measuring and tuning: `index.tuner`."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cbir.core.arguments import as_path, as_paths, require_type
from cbir.core.budget import Budget
from cbir.core.progress import Progress, silent
from cbir.core.types import Confirm, PathName, as_question
from cbir.indexing.retune import check_output, require_consent, retune, write_tuned_copy
from cbir.store.folder import Store
from cbir.store.info import Info, read_info
from cbir.store.state import State
from cbir.tuning.checking import BudgetCheck, check_budget
from cbir.tuning.patches import PatchSweep, sweep_patches
from cbir.tuning.study import Evidence, stored_recipe
from cbir.tuning.sweep import Sweep, sweep
from cbir.tuning.tune import Plan, tune
from cbir.workers.batch import BatchReader


class Tuner:
    """`evidence` says where accuracy comes from; by default, from simulated photos of the pictures."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def sweep(
        self,
        thresholds: Sequence[float] = (),
        *,
        max_features: Sequence[int] = (),
        saliency: Sequence[str] = (),
        sampling: Sequence[str] = (),
        curves: bool = False,
        evidence: Evidence | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Sweep:
        """Measure every combination: by default the thresholds 0, 0.1 ... 0.9, with the index's other settings.

        `curves` also measures learnt, weighted and uniform selection at several caps, as the plot shows them.
        """
        reader = BatchReader(workers, progress)
        return sweep(self._store, thresholds, max_features, saliency, sampling, _evidence(evidence), reader, curves)

    def sweep_patches(
        self,
        shares: Sequence[float] = (),
        *,
        evidence: Evidence | None = None,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> PatchSweep:
        """Measure DINOv2 at these shares of its patches, by default the quarters: salient, random and smaller."""
        return sweep_patches(self._store, shares, _evidence(evidence), BatchReader(workers, progress))

    def plan(
        self,
        budget: Budget | None = None,
        *,
        min_accuracy: float | str | None = None,
        evidence: Evidence | None = None,
        as_copy: bool = False,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Plan:
        """The most accurate settings within the budget or, with `min_accuracy`, the smallest that keep it.

        It changes nothing. If no settings will do, it raises BudgetError. `as_copy` plans for `apply` with an
        `output`, which spends no bytes on the names of skipped files.
        """
        require_type("budget", budget, Budget | None, "a cbir.Budget")
        reader = BatchReader(workers, progress)
        return tune(self._store, budget or Budget(), min_accuracy, _evidence(evidence), reader, as_copy)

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
        require_type("plan", plan, Plan, "what index.tuner.plan() returned")
        reader, most_bytes = BatchReader(workers, progress), plan.budget.max_storage
        if output is not None:
            folder = Path(as_path(output)).resolve()
            check_output(folder)
            write_tuned_copy(self._store, self._tuned_state(plan), folder, reader, most_bytes)
            with contextlib.closing(Store(folder)) as copy:
                return read_info(copy)
        with self._store.locked():
            require_consent(stored_recipe(self._store).settings, plan.choice.settings, as_question(confirm))
            retune(self._store, self._tuned_state(plan), reader, most_bytes)
        return read_info(self._store)

    def check(self, *pictures: PathName, budget: Budget | None = None) -> BudgetCheck:
        """Measure the index on this machine against its own budget, or another, querying with any pictures given."""
        require_type("budget", budget, Budget | None, "a cbir.Budget")
        return check_budget(self._store, as_paths(*pictures), budget)

    def _tuned_state(self, plan: Plan) -> State:
        state = self._store.catalogue.state()
        return replace(state, settings=plan.choice.settings, effort=plan.choice.effort, budget=plan.budget)


def _evidence(given: Evidence | None) -> Evidence:
    require_type("evidence", given, Evidence | None, "a cbir.Evidence")
    return given or Evidence()
