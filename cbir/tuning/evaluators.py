"""Ways to score a setting, from whatever the user has: groups, classes, an object model, or nothing."""

import collections
import random
import re
import unicodedata
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from cbir.classify.objects import ObjectModel
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.settings import Effort, Settings
from cbir.describe.extraction import Query, extract_query
from cbir.describe.recipe import Recipe
from cbir.indexing.learning import folder_labels
from cbir.media.images import load_picture
from cbir.media.tables import read_table
from cbir.tuning.distortions import distorted
from cbir.tuning.metrics import Accuracy, average_precision, ns_score, precision_at
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader

_TRUTHS = {"1": True, "true": True, "yes": True, "y": True, "x": True}
_TRUTHS |= dict.fromkeys(("", "0", "false", "no", "n"), False)


@dataclass(frozen=True, eq=False)
class Score:
    accuracy: Accuracy
    units: np.ndarray
    """Independent scores whose mean is to be maximised, in the same order for every setting."""
    false_positives: Accuracy | None = None


class Evaluator(Protocol):
    description: str
    is_sampled: bool

    def score(self, settings: Settings, effort: Effort) -> Score: ...


@dataclass(frozen=True)
class Labels:
    """Which pictures belong together."""

    group: Mapping[str, str]
    queries: Collection[str]
    kind: str
    """N-S, mAP or precision."""

    @classmethod
    def from_table(cls, path: str) -> "Labels":
        group: dict[str, str] = {}
        marked = set()
        for row in read_table(path, ("path", "group"), ("is_query",)):
            file, flag = row.file(), row["is_query"].lower().removesuffix(".0").removesuffix(",0")
            if re.fullmatch(r"#.*[!?]|#?n/a|nan?|null|none|-+", row["group"], re.IGNORECASE):
                raise row.error(f"the group is {row['group']!r}, a missing value: fill it in, or remove the row")
            name = re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", row["group"]).casefold())
            if group.setdefault(file, name) != name:
                raise row.error(f"{row['path']} is in two groups: keep one of its rows")
            if flag not in _TRUTHS:
                raise row.error(f"is_query is {row['is_query']!r}: write 1 or 0")
            if _TRUTHS[flag]:
                marked.add(file)
        is_ukbench_like = not marked and set(collections.Counter(group.values()).values()) == {4}
        return cls(group, marked or group.keys(), "N-S" if is_ukbench_like else "mAP")

    @classmethod
    def from_folders(cls, paths: Sequence[str]) -> "Labels":
        group = folder_labels(paths)
        if len(set(group.values())) < 2:
            raise CbirError(
                f"the pictures are not in two or more subfolders: sort them so, or leave out {option('classes')}"
            )
        return cls(group, group.keys(), "precision")

    def sample(self, paths: Sequence[str], most: int) -> list[str]:
        """Whole groups first, then unlabelled pictures as distractors. Classes are sampled evenly instead."""
        unit = {} if self.kind == "precision" else self.group
        order = sorted(paths, key=lambda path: (path not in self.group, shuffled(unit.get(path, path)), path))
        whole = {unit[path] for path in order[:most] if path in unit}
        return order[:most] + [path for path in order[most:] if unit.get(path) in whole]


def shuffled(text: str) -> float:
    """A sort key that puts things in a random but repeatable order."""
    return random.Random(zlib.crc32(text.encode(errors="surrogatepass"))).random()


class _Searches:
    """Runs the same queries under each setting. They are extracted once for each effort."""

    def __init__(self, pool: Pool, paths: Sequence[str], reader: BatchReader, copies: int = 0) -> None:
        self._pool, self._paths, self._reader, self._copies = pool, paths, reader, copies
        self._slots = {path: slot for slot, path in enumerate(pool.paths)}
        self._queries: dict[Effort, list[tuple[int, Query]]] = {}

    def run(self, settings: Settings, effort: Effort, top: int) -> list[tuple[int, np.ndarray]]:
        """For each query, its own picture's slot and the ranked slots."""
        if effort not in self._queries:
            job = partial(_queries, self._pool.recipes[0], effort, self._copies)
            read = self._reader.results(job, self._paths, "Preparing queries")
            self._queries[effort] = [(self._slots[path], query) for path, queries in read for query in queries]
        ranker = self._pool.ranker(settings)
        return [(slot, ranker.slots(query, top, effort.shortlist)) for slot, query in self._queries[effort]]


def _queries(recipe: Recipe, effort: Effort, copies: int, path: str) -> list[Query]:
    if not copies:
        return [extract_query(load_picture(path, effort.picture_size), recipe, effort)]
    picture = load_picture(path)
    generator = np.random.default_rng(zlib.crc32(picture.pixels[::16, ::16].tobytes()))
    shots = (distorted(picture, generator).pixels for _ in range(copies))
    return [extract_query(load_picture(shot, effort.picture_size), recipe, effort) for shot in shots]


def _mean_by(name: str, keys: Sequence[object], scores: Sequence[float]) -> Score:
    _, group = np.unique(list(map(str, keys)), return_inverse=True)
    return _ratio(name, np.bincount(group, scores), np.bincount(group))


def _ratio(name: str, sums: np.ndarray, counts: np.ndarray) -> Score:
    """A group's queries, or a picture's features, rise and fall together, so the error comes from their sums."""
    mean = sums.sum() / max(counts.sum(), 1)
    units = mean + (sums - mean * counts) / max(counts.mean(), 1e-9)
    return Score(Accuracy.mean_of(name, units), units)


class Labelled:
    def __init__(self, pool: Pool, labels: Labels, queries: int, reader: BatchReader) -> None:
        self._group = np.array([labels.group.get(path, "") for path in pool.paths])
        self._sizes, self._kind = collections.Counter(self._group), labels.kind
        askable = [p for p in pool.paths if p in labels.queries and self._sizes[labels.group[p]] > 1]
        if not askable:
            raise CbirError("no query has another indexed picture in its group: index the labelled pictures first")
        self._depth = min(10, min(self._sizes[labels.group[path]] for path in askable) - 1)
        # One from every group before a second from any.
        turns: collections.Counter[str] = collections.Counter()
        turn = {}
        for path in sorted(askable, key=shuffled):
            turn[path] = turns[labels.group[path]] = turns[labels.group[path]] + 1
        chosen = sorted(turn, key=turn.__getitem__)[:queries]
        self._searches, self.is_sampled = _Searches(pool, chosen, reader), len(chosen) < len(askable)
        self._name = f"precision at {self._depth}" if labels.kind == "precision" else labels.kind
        self.description = f"{self._name} over {len(chosen):,} of {len(askable):,} labelled queries"

    def score(self, settings: Settings, effort: Effort) -> Score:
        top = {"N-S": 4, "precision": self._depth + 1}.get(self._kind, len(self._group))
        found = self._searches.run(settings, effort, top)
        keys = [slot if self._kind == "precision" else self._group[slot] for slot, _ in found]
        return _mean_by(self._name, keys, [self._score_one(slot, ranked) for slot, ranked in found])

    def _score_one(self, slot: int, ranked: np.ndarray) -> float:
        if self._kind == "N-S":
            return ns_score(self._group[ranked] == self._group[slot])
        relevant = self._group[ranked[ranked != slot]] == self._group[slot]
        if self._kind == "mAP":
            return average_precision(relevant, self._sizes[self._group[slot]] - 1)
        return precision_at(relevant, self._depth)


class Proxy:
    NAME = "proxy recall"
    _MOST_COPIES = 20
    is_sampled = True

    def __init__(self, pool: Pool, queries: int, reader: BatchReader) -> None:
        paths = sorted(pool.paths, key=shuffled)[:queries]
        copies = min(self._MOST_COPIES, queries // len(paths))
        self._searches = _Searches(pool, paths, reader, copies)
        self.description = (
            f"a proxy, as there are no labels: {len(paths) * copies:,} cropped, tilted, blurred and relit copies "
            "look for their sources"
        )

    def score(self, settings: Settings, effort: Effort) -> Score:
        found = self._searches.run(settings, effort, 1)
        return _mean_by(self.NAME, [slot for slot, _ in found], [float(ranked[0] == slot) for slot, ranked in found])


class ObjectVotes:
    """The threshold paper's shares of features voted "object": p_p in positive pictures, 1 − p_n in negative ones."""

    is_sampled = False

    def __init__(self, model: ObjectModel, positives: Pool, negatives: Pool) -> None:
        for pool, name in ((positives, "positive"), (negatives, "negative")):
            if not pool.paths:
                raise CbirError(f"no pictures in {option(name)}: name a folder that holds some")
        self._model, self._pools = model, (positives, negatives)
        self.description = (
            f"p_p and 1 - p_n, the shares of features voted 'object' in {len(positives.paths):,} positive and "
            f"{len(negatives.paths):,} negative pictures"
        )

    def score(self, settings: Settings, effort: Effort) -> Score:
        hits, false = (
            self._share(name, pool, settings) for name, pool in zip(("p_p", "1 - p_n"), self._pools, strict=True)
        )
        return Score(hits.accuracy, hits.units - false.accuracy.value, false.accuracy)

    def _share(self, name: str, pool: Pool, settings: Settings) -> Score:
        vocabulary = pool.recipes[0].vocabulary
        votes = [self._model.margins(record.features, vocabulary) > 0 for record in pool.records(settings)]
        sums, counts = np.array([[vote.sum(), len(vote)] for vote in votes], float).T
        return _ratio(name, sums, counts)
