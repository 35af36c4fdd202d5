"""What a sweep and a tuning both stand on: a sample of an index, a yardstick, and the costs."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cbir.classify.objects import ObjectModel
from cbir.core.errors import CbirError, UsageError
from cbir.core.settings import Effort, Settings, require_count
from cbir.core.types import PathName
from cbir.describe.recipe import Recipe, check_stored_settings
from cbir.indexing.learning import learn_recipe
from cbir.media.scan import list_files
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe
from cbir.tuning.costs import Speed, Storage
from cbir.tuning.metrics import Accuracy
from cbir.tuning.pool import Labour, Pool
from cbir.tuning.yardsticks import Labelled, Labels, ObjectVotes, Proxy, Score, Yardstick, shuffled
from cbir.workers.pool import one_thread


@dataclass(frozen=True)
class Evidence:
    """Where accuracy comes from. With nothing given, from distorted copies of the pictures themselves."""

    groups: PathName | None = None
    classes: bool = False
    model: ObjectModel | None = None
    positive: PathName | None = None
    negative: PathName | None = None
    sample: int = 2000
    queries: int = 400

    def __post_init__(self) -> None:
        require_count("sample", self.sample, 2, 100_000)
        require_count("queries", self.queries, 1, 20_000)
        for_object = [part is not None for part in (self.model, self.positive, self.negative)]
        if any(for_object) and not all(for_object):
            raise UsageError("--object, --positive and --negative go together: give all three")
        if (self.groups is not None) + self.classes + any(for_object) > 1:
            raise UsageError("accuracy has one source: give only one of --groups, --classes and --object")


@dataclass(frozen=True)
class Trial:
    """One setting, with what it costs and what it achieves. What was not measured is None."""

    settings: Settings
    effort: Effort
    features: int
    bytes: int
    accuracy: Accuracy | None = None
    false_positives: Accuracy | None = None
    query_ms: float | None = None
    index_ms: float | None = None
    memory: int | None = None

    def to_dict(self) -> dict[str, Any]:
        chosen = {key: getattr(self.settings, key) for key in ("saliency", "sampling", "threshold", "max_features")}
        flat = chosen | {"features": self.features, "bytes": self.bytes, "accuracy": None}
        if self.accuracy:
            flat |= {"accuracy": round(self.accuracy.value, 4), "accuracy_name": self.accuracy.name}
            flat |= {"standard_error": round(self.accuracy.standard_error, 4)}
        if self.false_positives:
            flat |= {"false_positives": round(self.false_positives.value, 4)}
            flat |= {"false_positives_error": round(self.false_positives.standard_error, 4)}
        times = {key: round(ms, 2) for key in ("query_ms", "index_ms") if (ms := getattr(self, key)) is not None}
        return flat | times | ({"memory": self.memory, "effort": asdict(self.effort)} if self.memory else {})


@dataclass(frozen=True)
class Study:
    """With the pictures offline the pool is empty, and only `storage` is of use."""

    pool: Pool
    storage: Storage
    speed: Speed | None
    yardstick: Yardstick | None
    notes: list[str]

    def trial(self, settings: Settings, effort: Effort, score: Score | None = None) -> Trial:
        sized = Trial(settings, effort, *self.storage.size(settings))
        return replace(sized, accuracy=score.accuracy, false_positives=score.false_positives) if score else sized


def stored_recipe(store: Store) -> Recipe:
    with store.reading() as catalogue:
        recipe, (pictures, _) = load_recipe(catalogue), catalogue.totals()
    if recipe is None or not pictures:
        raise CbirError(f"the index in {store.folder} is empty: add pictures with `cbir index FOLDER`")
    return recipe


@contextlib.contextmanager
def open_study(
    store: Store, loosest: Sequence[Settings], evidence: Evidence, labour: Labour, images: int | None = None
) -> Iterator[Study]:
    """`loosest` has the loosest settings for each measure and sampler. Queries are extracted with the first."""
    stored = stored_recipe(store)
    with store.reading() as catalogue:
        entries = catalogue.entries()
    everything = [entry.path for entry in entries]
    labels = Labels.from_table(os.fspath(evidence.groups)) if evidence.groups is not None else None
    labels = Labels.from_folders(everything) if evidence.classes else labels
    recipes = _recipes(stored, loosest, everything, labour)
    paths = labels.sample(everything, evidence.sample) if labels else _sample(everything, evidence.sample)
    pool = Pool([path for path in paths if os.path.exists(path)], recipes, labour)
    storage = Storage(store, stored.settings, entries, pool, max(images or 0, len(entries)))
    with (
        contextlib.closing(storage.sizer),
        one_thread(),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as tmp,
    ):
        if not pool.paths:
            yield Study(pool, storage, None, None, ["The pictures are offline, so only bytes could be measured."])
            return
        yardstick = _yardstick(evidence, labels, pool, labour)
        notes = [f"Accuracy is {yardstick.description}; ± is one standard error."]
        if len(pool.paths) < storage.pictures:
            notes.append(
                f"It comes from a sample of {len(pool.paths):,} pictures; among {storage.pictures:,} it will be lower."
            )
        yield Study(pool, storage, Speed(pool, storage, Path(tmp)), yardstick, notes)


def _sample(paths: Sequence[str], most: int) -> list[str]:
    return sorted(sorted(paths, key=shuffled)[:most])


def _recipes(stored: Recipe, loosest: Sequence[Settings], paths: Sequence[str], labour: Labour) -> list[Recipe]:
    """The index's vocabulary and statistics serve wherever they can. Another measure learns its own."""
    statistics = {stored.settings.saliency: stored.statistics}
    for settings in loosest:
        check_stored_settings(settings)
    for settings in loosest:
        if settings.saliency not in statistics:
            learnt = learn_recipe(replace(settings, vocabulary="shipped"), paths, labour.workers, labour.progress)
            statistics[settings.saliency] = learnt.statistics
    return [Recipe(settings, stored.vocabulary, statistics[settings.saliency]) for settings in loosest]


def _yardstick(evidence: Evidence, labels: Labels | None, pool: Pool, labour: Labour) -> Yardstick:
    if evidence.model and evidence.positive is not None and evidence.negative is not None:
        positives, negatives = (
            Pool(_sample(list_files([folder]), evidence.sample), pool.recipes, labour)
            for folder in (evidence.positive, evidence.negative)
        )
        return ObjectVotes(evidence.model, positives, negatives)
    return Labelled(pool, labels, evidence.queries, labour) if labels else Proxy(pool, evidence.queries, labour)
