"""Which pictures belong together, and how well rankings agree with that."""

import collections
import os
import random
import re
import unicodedata
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.indexing.learning import folder_labels
from cbir.media.tables import read_table
from cbir.tuning.metrics import VERIFIED, Score, average_precision, mean_by, ns_score, precision_at

_TRUTHS = {"1": True, "true": True, "yes": True, "y": True, "x": True}
_TRUTHS |= dict.fromkeys(("", "0", "false", "no", "n"), False)


@dataclass(frozen=True)
class Labels:
    """Which pictures belong together."""

    group: Mapping[str, str]
    queries: Collection[str]
    kind: str
    """N-S, mAP or precision."""

    @classmethod
    def from_table(cls, path: str) -> Labels:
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
    def from_folders(cls, paths: Sequence[str]) -> Labels:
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


class Found(NamedTuple):
    query: str
    """Its path, or that of the picture that it is a shot of."""
    slots: np.ndarray
    is_verified: np.ndarray


class GroundTruth:
    """A query need not be indexed, as long as a picture of its group is."""

    def __init__(self, paths: Sequence[str], labels: Labels, queries: int) -> None:
        self._labels, self._slots = labels, {path: slot for slot, path in enumerate(paths)}
        self._group = np.array([labels.group.get(path, "") for path in paths])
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
        self.queries, self.is_sampled = chosen, len(chosen) < len(askable)
        self._name = f"precision at {self._depth}" if labels.kind == "precision" else labels.kind
        self.description = f"{self._name} over {len(chosen):,} of {len(askable):,} labelled queries"
        self.top = {"N-S": 4, "precision": self._depth + 1}.get(self._kind, len(self._group))
        """How many results a query needs."""

    def score(self, found: Sequence[Found]) -> Score:
        if not found:
            raise CbirError("none of the labelled queries can be read as a picture: check the table's paths")
        keys = [one.query if self._kind == "precision" else self._labels.group[one.query] for one in found]
        scores, verified = zip(*map(self._score_one, found), strict=True)
        return replace(mean_by(self._name, keys, scores), verified=mean_by(VERIFIED, keys, verified).accuracy)

    def _others(self, query: str) -> int:
        """How many pictures it should find, besides itself."""
        return self._sizes[self._labels.group[query]] - (query in self._slots)

    def _score_one(self, found: Found) -> tuple[float, bool]:
        is_right = self._group[found.slots] == self._labels.group[found.query]
        is_other = found.slots != self._slots.get(found.query, -1)
        relevant = is_right[is_other]
        is_verified = bool(relevant[0] and found.is_verified[is_other][0])
        if self._kind == "N-S":
            return ns_score(is_right), is_verified
        if self._kind == "mAP":
            return average_precision(relevant, self._others(found.query)), is_verified
        return precision_at(relevant, self._depth), is_verified
