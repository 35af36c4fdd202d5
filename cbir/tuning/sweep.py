"""Accuracy, storage and time at each threshold, beside uniform random selection at equal bytes."""

import bisect
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import command
from cbir.core.progress import tracked
from cbir.core.settings import LEARNT_FEATURES, Settings
from cbir.describe.neural import get_model
from cbir.describe.recipe import check_settings
from cbir.describe.saliency import get_measure
from cbir.store.folder import Store
from cbir.tuning.study import Evidence, Study, Trial, open_study, stored_recipe
from cbir.workers.batch import BatchReader

THRESHOLDS = tuple(step / 10 for step in range(10))
_MOST_ROWS = 2000
_HALVINGS = 5


@dataclass(frozen=True)
class SweepRow:
    trial: Trial
    uniform: Trial
    """As many features, chosen at random."""

    def to_dict(self) -> dict[str, Any]:
        baseline = self.uniform.to_dict()
        keys = ("max_features", "bytes", "accuracy", "standard_error", "verified", "false_positives")
        return self.trial.to_dict() | {f"uniform_{key}": baseline[key] for key in keys if key in baseline}


@dataclass(frozen=True)
class Sweep:
    rows: list[SweepRow]
    images: int
    estimated: list[str]
    """The fields that come from a sample or a model, and not from the whole index."""
    notes: list[str]
    present: Settings
    """The index's own."""
    curves: dict[str, list[Trial]] = field(default_factory=dict)
    """If asked for: learnt, weighted and uniform selection, each at the index's cap and at halves of it."""

    def to_dict(self) -> dict[str, Any]:
        rows = [row.to_dict() for row in self.rows]
        curves = {name: [trial.to_dict() for trial in trials] for name, trials in self.curves.items()}
        return {"rows": rows, "curves": curves, "images": self.images, "estimated": self.estimated, "notes": self.notes}


def sweep(
    store: Store,
    thresholds: Sequence[float],
    caps: Sequence[int],
    measures: Sequence[str],
    samplers: Sequence[str],
    evidence: Evidence,
    reader: BatchReader,
    with_curves: bool,
) -> Sweep:
    """Every combination. An empty list stands for the index's own value."""
    stored = stored_recipe(store).settings
    effort = store.catalogue.state().effort
    caps = caps or [stored.max_features]
    loosest = replace(stored, threshold=0.0, max_features=0 if 0 in caps else max(caps))
    variants = [
        _with_measure(replace(loosest, sampling=sampler), measure, is_named=bool(measures))
        for measure in dict.fromkeys(measures or [stored.saliency])
        for sampler in dict.fromkeys(samplers or [stored.sampling])
    ]
    if len(variants) * len(caps) * len(thresholds or THRESHOLDS) > _MOST_ROWS:
        raise UsageError(f"that is more than the limit of {_MOST_ROWS:,} settings: sweep fewer at a time")
    grid = [
        replace(variant, threshold=threshold, max_features=cap)
        for variant in variants
        for cap in dict.fromkeys(caps)
        for threshold in sorted(set(thresholds or THRESHOLDS))
    ]
    uniform = _with_measure(replace(loosest, sampling="weighted"), "uniform", is_named=True)
    selections = _selections(variants[0], uniform) if with_curves else {}
    with open_study(store, list(dict.fromkeys([*variants, uniform, *selections.values()])), evidence, reader) as study:
        speed, evaluator = study.speed, study.evaluator
        if not (speed and evaluator):
            raise CbirError("a sweep reads the pictures, and they are offline or are items")

        @functools.cache
        def scored(settings: Settings) -> Trial:
            return study.trial(settings, effort, evaluator.score(settings, effort))

        trials = [
            replace(scored(settings), query_ms=speed.query_ms(settings, effort), index_ms=speed.index_ms(settings))
            for settings in tracked(grid, len(grid), "Measuring", reader.progress)
        ]
        equals = [_with_as_many_features(study, uniform, trial.settings) for trial in trials]
        baselines = list(map(scored, tracked(equals, len(equals), "Measuring uniform", reader.progress)))
        highest = loosest.max_features or study.storage.most_features()
        curves = {
            name: [
                scored(replace(settings, max_features=highest >> step)) for step in range(_HALVINGS) if highest >> step
            ]
            for name, settings in tracked(selections.items(), len(selections), "Comparing samplers", reader.progress)
        }
    rows = [SweepRow(*pair) for pair in zip(trials, baselines, strict=True)]
    is_sample = len(study.pool.paths) < study.storage.pictures
    estimated = ["bytes", "query_ms", "index_ms"]
    if is_sample:
        estimated.insert(0, "features")
    if is_sample or evaluator.is_sampled:
        estimated.append("accuracy")
    note = "~ marks an estimate. Times are CPU time on one core of this machine, from a sample of the pictures."
    notes = [*study.notes, note]
    if stored.has_model and get_model(stored.model).architecture.drops_patches:
        notes.append(f"To vary the share of patches that the model computes, see {command('cbir sweep --patches')}.")
    return Sweep(rows, study.storage.pictures, estimated, notes, stored, curves)


def _selections(own: Settings, uniform: Settings) -> dict[str, Settings]:
    samplers = ["learnt", "weighted"] if own.features in LEARNT_FEATURES else ["weighted"]
    return {name: replace(own, sampling=name) for name in samplers} | {"uniform": uniform}


def _with_measure(settings: Settings, measure: str, is_named: bool) -> Settings:
    """Only a measure that the caller named may be imported."""
    if is_named:
        check_settings(Settings(saliency=measure))
    if get_measure(measure).learning:
        return replace(settings, saliency=measure)
    return replace(settings, saliency=measure, assignment="hard", soft_width=0.0)


def _with_as_many_features(study: Study, uniform: Settings, other: Settings) -> Settings:
    def features(cap: int) -> float:
        return study.pool.mean_features(replace(uniform, max_features=cap))

    caps, wanted = range(1, (uniform.max_features or 2**16) + 1), study.pool.mean_features(other)
    above = caps[min(bisect.bisect_left(caps, wanted, key=features), len(caps) - 1)]
    return replace(uniform, max_features=min({above, max(1, above - 1)}, key=lambda cap: abs(features(cap) - wanted)))
