"""Judging a classifier on pictures that it was not trained on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

FOLDS = 4
"""Also the fewest pictures that a class may have."""


@dataclass(frozen=True)
class Confusion:
    labels: list[str]
    counts: list[list[int]]
    """A row for each true label, and a column for each predicted one."""
    accuracy: float

    @classmethod
    def of(cls, labels: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> Confusion:
        size = len(labels)
        counts = np.bincount(truth.astype(int) * size + predicted, minlength=size**2).reshape(size, size)
        return cls(list(labels), counts.tolist(), float(np.trace(counts) / counts.sum()))


def held_out_folds(labels: np.ndarray, seed: int = 0) -> list[np.ndarray]:
    """Masks that hold out each picture once. Every class is dealt evenly among them."""
    folds, random = np.empty(len(labels), int), np.random.default_rng(seed)
    for label in np.unique(labels):
        members = np.flatnonzero(labels == label)
        folds[random.permutation(members)] = np.arange(len(members)) % FOLDS
    return [folds == fold for fold in np.unique(folds)]


def area_under_curve(positives: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a positive outscores a negative, a tie counting half."""
    ordered = np.sort(negatives)
    below = np.searchsorted(ordered, positives, "left") + np.searchsorted(ordered, positives, "right")
    return float(below.mean() / (2 * len(negatives)))
