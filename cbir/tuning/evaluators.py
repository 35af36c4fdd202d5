"""Ways to score a setting, from whatever the user has: groups, classes, an object model, or nothing."""

import collections
import functools
import os
import random
import re
import unicodedata
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from cbir.classify.objects import ObjectModel
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.settings import Effort, Settings
from cbir.describe.query import Query, query_passes
from cbir.describe.recipe import Recipe
from cbir.indexing.learning import folder_labels
from cbir.media.images import Source, load_picture
from cbir.media.tables import read_table
from cbir.tuning.distortions import second_shot
from cbir.tuning.metrics import Accuracy, average_precision, ns_score, precision_at
from cbir.tuning.pool import Pool
from cbir.workers.batch import BatchReader

VERIFIED = "verified"

_TRUTHS = {"1": True, "true": True, "yes": True, "y": True, "x": True}
_TRUTHS |= dict.fromkeys(("", "0", "false", "no", "n"), False)


@dataclass(frozen=True, eq=False)
class Score:
    accuracy: Accuracy
    units: np.ndarray
    """Independent scores whose mean is to be maximised, in the same order for every setting."""
    false_positives: Accuracy | None = None
    verified: Accuracy | None = None
    """The share of queries whose first result, other than the query itself, is right and verified."""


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


class _Found(NamedTuple):
    query: str
    """Its path, or that of the picture that it is a shot of."""
    slots: np.ndarray
    is_verified: np.ndarray


class _Searches:
    """Runs the same queries under each setting. They are extracted once for each kind of sampling and each effort."""

    def __init__(self, pool: Pool, paths: Sequence[str], reader: BatchReader, shots: int = 0) -> None:
        self._pool, self._paths, self._reader, self._shots = pool, paths, reader, shots
        self._queries = functools.lru_cache(maxsize=2)(self._extract)

    def run(self, settings: Settings, effort: Effort, top: int) -> list[_Found]:
        queries, ranker = self._queries(self._pool.query_recipe(settings), effort), self._pool.ranker(settings)
        return [_Found(path, *ranker.slots(passes, top, effort.shortlist)) for path, passes in queries]

    def _extract(self, recipe: Recipe, effort: Effort) -> list[tuple[str, list[Query]]]:
        read = self._reader.results(partial(_queries, recipe, effort, self._shots), self._paths, "Preparing queries")
        return [(path, passes) for path, queries in read for passes in queries]


def _queries(recipe: Recipe, effort: Effort, shots: int, path: str) -> list[list[Query]]:
    """The passes of the picture itself, or those of so many simulated shots of it."""
    sources: list[Source] = [path]
    if shots:
        pixels = load_picture(path).pixels
        generator = np.random.default_rng(zlib.crc32(pixels[::16, ::16].tobytes()))
        sources = [second_shot(pixels, generator).pixels for _ in range(shots)]
    return [list(query_passes(load_picture(source, effort.picture_size), recipe, effort)) for source in sources]


def _mean_by(name: str, keys: Sequence[object], scores: Sequence[float]) -> Score:
    _, group = np.unique(list(map(str, keys)), return_inverse=True)
    return _ratio(name, np.bincount(group, scores), np.bincount(group))


def _ratio(name: str, sums: np.ndarray, counts: np.ndarray) -> Score:
    """A group's queries, or a picture's features, rise and fall together, so the error comes from their sums."""
    mean = sums.sum() / max(counts.sum(), 1)
    units = mean + (sums - mean * counts) / max(counts.mean(), 1e-9)
    return Score(Accuracy.mean_of(name, units), units)


class Labelled:
    """A query need not be indexed, as long as a picture of its group is."""

    def __init__(self, pool: Pool, labels: Labels, queries: int, reader: BatchReader) -> None:
        self._labels, self._slots = labels, {path: slot for slot, path in enumerate(pool.paths)}
        self._group = np.array([labels.group.get(path, "") for path in pool.paths])
        self._sizes, self._kind = collections.Counter(self._group), labels.kind
        # N-S counts the query itself among the four.
        present = (p for p in labels.queries if p in self._slots or (labels.kind == "mAP" and os.path.isfile(p)))
        askable = sorted(filter(self._others, present))
        if not askable:
            raise CbirError("no query has another indexed picture in its group: index the labelled pictures first")
        self._depth = min(10, *map(self._others, askable))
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
        if not (found := self._searches.run(settings, effort, top)):
            raise CbirError("none of the labelled queries can be read as a picture: check the table's paths")
        keys = [one.query if self._kind == "precision" else self._labels.group[one.query] for one in found]
        scores, verified = zip(*map(self._score_one, found), strict=True)
        return replace(_mean_by(self._name, keys, scores), verified=_mean_by(VERIFIED, keys, verified).accuracy)

    def _others(self, query: str) -> int:
        """How many pictures it should find, besides itself."""
        return self._sizes[self._labels.group[query]] - (query in self._slots)

    def _score_one(self, found: _Found) -> tuple[float, bool]:
        is_right = self._group[found.slots] == self._labels.group[found.query]
        is_other = found.slots != self._slots.get(found.query, -1)
        relevant = is_right[is_other]
        is_verified = bool(relevant[0] and found.is_verified[is_other][0])
        if self._kind == "N-S":
            return ns_score(is_right), is_verified
        if self._kind == "mAP":
            return average_precision(relevant, self._others(found.query)), is_verified
        return precision_at(relevant, self._depth), is_verified


class Proxy:
    NAME = "proxy recall"
    _MOST_SHOTS = 20
    is_sampled = True

    def __init__(self, pool: Pool, queries: int, reader: BatchReader) -> None:
        paths = sorted(pool.paths, key=shuffled)[:queries]
        shots = min(self._MOST_SHOTS, queries // len(paths))
        self._paths, self._searches = pool.paths, _Searches(pool, paths, reader, shots)
        self.description = (
            f"a proxy, as there are no labels: {len(paths) * shots:,} simulated phone photos of the pictures, tilted "
            "and among clutter, look for their sources"
        )

    def score(self, settings: Settings, effort: Effort) -> Score:
        found = self._searches.run(settings, effort, 1)
        sources = [one.query for one in found]
        is_right = [self._paths[one.slots[0]] == one.query for one in found]
        is_verified = [right and one.is_verified[0] for right, one in zip(is_right, found, strict=True)]
        first, verified = _mean_by(self.NAME, sources, is_right), _mean_by(VERIFIED, sources, is_verified)
        # In a small collection nearly any setting finds the source first, so verifying counts as much.
        return Score(first.accuracy, (first.units + verified.units) / 2, verified=verified.accuracy)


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
