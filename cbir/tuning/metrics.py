"""Retrieval scores for one query, from whether each ranked picture is relevant, and their means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

VERIFIED = "verified"


@dataclass(frozen=True)
class Accuracy:
    name: str
    value: float
    standard_error: float

    @classmethod
    def mean_of(cls, name: str, scores: Sequence[float] | np.ndarray) -> Accuracy:
        """The scores must be independent: average those of one group first."""
        spread = float(np.std(scores, ddof=1)) if len(scores) > 1 else 0.0
        return cls(name, float(np.mean(scores)), spread / math.sqrt(len(scores)))

    def to_dict(self) -> dict[str, Any]:
        value, error = round(self.value, 4), round(self.standard_error, 4)
        return {"accuracy": value, "accuracy_name": self.name, "standard_error": error}

    def __str__(self) -> str:
        return f"{self.value:.3f} ± {self.standard_error:.3f}"


def ns_score(relevant: Sequence[bool] | np.ndarray) -> float:
    """Nistér and Stewénius: how many of the first four are of the query's group, itself included."""
    return float(sum(relevant[:4]))


def precision_at(relevant: Sequence[bool] | np.ndarray, count: int) -> float:
    return sum(relevant[:count]) / count


def average_precision(relevant: Sequence[bool] | np.ndarray, total: int) -> float:
    """The area under the precision-recall curve by trapezoids, as the Holidays authors compute it."""
    positions = np.flatnonzero(relevant)
    found = np.arange(len(positions))
    before = np.where(positions > 0, found / np.maximum(positions, 1), 1.0)
    return float(((before + (found + 1) / (positions + 1)) / 2).sum() / total)


@dataclass(frozen=True, eq=False)
class Score:
    accuracy: Accuracy
    units: np.ndarray
    """Independent scores whose mean is to be maximised, in the same order for every setting."""
    false_positives: Accuracy | None = None
    verified: Accuracy | None = None
    """The share of queries whose first result, other than the query itself, is right and verified."""


def mean_by(name: str, keys: Sequence[object], scores: Sequence[float]) -> Score:
    _, group = np.unique(list(map(str, keys)), return_inverse=True)
    return ratio(name, np.bincount(group, scores), np.bincount(group))


def ratio(name: str, sums: np.ndarray, counts: np.ndarray) -> Score:
    """A group's queries, or a picture's features, rise and fall together, so the error comes from their sums."""
    mean = sums.sum() / max(counts.sum(), 1)
    units = mean + (sums - mean * counts) / max(counts.mean(), 1e-9)
    return Score(Accuracy.mean_of(name, units), units)
