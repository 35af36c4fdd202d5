"""What a sweep and a tuning both stand on: a sample of an index, an evaluator, and the costs."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from cbir.classify.objects import ObjectModel
from cbir.core.arguments import as_path, require_count
from cbir.core.errors import PictureError, UsageError
from cbir.core.interface import option
from cbir.core.records import Record
from cbir.core.scratch import scratch_folder
from cbir.core.settings import Effort, Settings
from cbir.core.types import PathName
from cbir.describe.recipe import Recipe, check_stored_settings
from cbir.indexing.learning import learn_recipe
from cbir.media.files import has_content
from cbir.media.scan import list_files
from cbir.store.folder import Store
from cbir.store.recipes import empty_index, require_recipe
from cbir.store.rows import Entry
from cbir.tuning.costs import Speed, Storage
from cbir.tuning.evaluators import Evaluator, Labelled, ObjectVotes, Proxy
from cbir.tuning.labels import Labels, shuffled
from cbir.tuning.metrics import Accuracy, Score
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread

QUERIES = 400


@dataclass(frozen=True)
class Evidence:
    """Where accuracy comes from. With nothing given, from simulated photos of the pictures themselves."""

    groups: PathName | None = None
    classes: bool = False
    model: ObjectModel | None = None
    positive: PathName | None = None
    negative: PathName | None = None
    sample: int = 2000
    queries: int | None = None
    """By default 400, or 200 simulated ones for tuning to a budget."""

    def __post_init__(self) -> None:
        require_count("sample", self.sample, 2, 100_000)
        if self.queries is not None:
            require_count("queries", self.queries, 1, 20_000)
        for_object = [part is not None for part in (self.model, self.positive, self.negative)]
        if any(for_object) and not all(for_object):
            raise UsageError(
                f"{option('object')}, {option('positive')} and {option('negative')} go together: give all three"
            )
        if (self.groups is not None) + self.classes + any(for_object) > 1:
            sources = f"{option('groups')}, {option('classes')} and {option('object')}"
            raise UsageError(f"accuracy has one source: give only one of {sources}")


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
    verified: Accuracy | None = None
    """The share of queries whose first result is right and verified."""

    def to_dict(self) -> dict[str, Any]:
        varied = "saliency", "sampling", "threshold", "max_features", "compact", "model", "model_bits"
        chosen = {key: getattr(self.settings, key) for key in varied}
        flat = chosen | {"features": self.features, "bytes": self.bytes, "accuracy": None}
        if self.accuracy:
            flat |= self.accuracy.to_dict()
        if self.verified:
            flat |= {
                "verified": round(self.verified.value, 4),
                "verified_error": round(self.verified.standard_error, 4),
            }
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
    evaluator: Evaluator | None
    notes: list[str]

    def trial(self, settings: Settings, effort: Effort, score: Score | None = None) -> Trial:
        sized = Trial(settings, effort, *self.storage.size(settings))
        if score is None:
            return sized
        return replace(sized, accuracy=score.accuracy, false_positives=score.false_positives, verified=score.verified)


def stored_recipe(store: Store) -> Recipe:
    if not store.catalogue.totals().pictures:
        raise empty_index(store)
    return require_recipe(store)


@contextlib.contextmanager
def open_study(
    store: Store,
    loosest: Sequence[Settings],
    evidence: Evidence,
    reader: BatchReader,
    images: int | None = None,
    as_copy: bool = False,
    is_rough: bool = False,
) -> Iterator[Study]:
    """`loosest` has the loosest settings for each measure and sampler. `is_rough` is as for `Speed`."""
    stored, entries = stored_recipe(store), {entry.path: entry for entry in store.catalogue.files()}
    everything = list(entries)
    labels, paths = labelled_sample(everything, evidence)
    recipes = _recipes(stored, loosest, everything, reader)
    is_stored = [recipe.settings for recipe in recipes] == [stored.settings]
    pool = Pool(paths, recipes, reader, _stored_records(store, [entries[path] for path in paths]) if is_stored else {})
    storage = Storage(store, pool, images, as_copy)
    with contextlib.closing(storage.model), one_thread(), scratch_folder() as scratch:
        if not pool.paths:
            yield Study(
                pool, storage, None, None, ["The pictures are offline or are items, so only bytes could be measured."]
            )
            return
        evaluator = _evaluator(evidence, labels, pool, reader)
        notes = [f"Accuracy is {evaluator.description}; ± is one standard error."]
        if len(pool.paths) < storage.pictures:
            notes.append(
                f"It comes from a sample of {len(pool.paths):,} pictures; among {storage.pictures:,} it will be lower."
            )
        if is_rough:
            notes.append(
                "The budget limits neither time nor memory, so those were measured for the largest setting alone."
            )
        yield Study(pool, storage, Speed(pool, storage, scratch, is_rough), evaluator, notes)


def labelled_sample(everything: Sequence[str], evidence: Evidence) -> tuple[Labels | None, list[str]]:
    """The evidence's labels, if it has any, and those of its sample of the indexed paths that are online."""
    labels = Labels.from_table(as_path(evidence.groups)) if evidence.groups is not None else None
    labels = Labels.from_folders(everything) if evidence.classes else labels
    paths = labels.sample(everything, evidence.sample) if labels else _sample(everything, evidence.sample)
    return labels, [path for path in paths if os.path.exists(path)]


def _stored_records(store: Store, entries: Sequence[Entry]) -> dict[str, list[Record]]:
    """Of the files that have not changed since."""
    unchanged = {}
    for entry in entries:
        with contextlib.suppress(PictureError):
            if has_content(entry.path, entry.stat, entry.digest):
                unchanged[entry.id] = entry.path
    return {unchanged[id_]: [record] for id_, record in store.catalogue.records_by_id(list(unchanged)).items()}


def _sample(paths: Sequence[str], most: int) -> list[str]:
    return sorted(sorted(paths, key=shuffled)[:most])


def _recipes(stored: Recipe, loosest: Sequence[Settings], paths: Sequence[str], reader: BatchReader) -> list[Recipe]:
    """The index's vocabulary and statistics serve wherever they can. Another measure learns its own."""
    statistics = {stored.settings.saliency: stored.statistics}
    for settings in loosest:
        check_stored_settings(settings)
    for settings in loosest:
        if settings.saliency not in statistics:
            learnt = learn_recipe(replace(settings, vocabulary="shipped"), paths, reader)
            statistics[settings.saliency] = learnt.statistics
    return [Recipe(replace(each, compact=False), stored.vocabulary, statistics[each.saliency]) for each in loosest]


def _evaluator(evidence: Evidence, labels: Labels | None, pool: Pool, reader: BatchReader) -> Evaluator:
    if evidence.model and evidence.positive is not None and evidence.negative is not None:
        positives, negatives = (
            Pool(_sample(list_files([folder]), evidence.sample), pool.recipes, reader)
            for folder in (evidence.positive, evidence.negative)
        )
        return ObjectVotes(evidence.model, positives, negatives)
    queries = evidence.queries or QUERIES
    return Labelled(pool, labels, queries, reader) if labels else Proxy(pool, queries, reader)
