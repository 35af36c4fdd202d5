"""An object as a direction among a neural model's embeddings. A few examples are enough to find it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.descriptors.embedding import unit_length

_COST = 1.0


@dataclass(frozen=True, eq=False)
class EmbeddingRanker:
    model: str
    """The neural model's name."""
    weights: np.ndarray
    cutoff: float

    def scores(self, embeddings: np.ndarray) -> np.ndarray:
        """Above 0 for the stored embedding of a picture that is taken to show the object."""
        return unit_length(embeddings) @ self.weights - self.cutoff

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {f"embedding.{field}": np.asarray(value) for field, value in vars(self).items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> EmbeddingRanker | None:
        if "embedding.model" not in arrays:
            return None
        return cls(str(arrays["embedding.model"]), arrays["embedding.weights"], float(arrays["embedding.cutoff"]))


@dataclass(frozen=True, eq=False)
class EmbeddedExamples:
    labels: np.ndarray
    training: np.ndarray
    """What to learn from: each picture's embedding, blended with those of its boxes."""
    stored: np.ndarray
    """What the index would keep of each. Both have rows of unit length."""

    def fit(self, rows: np.ndarray | slice) -> tuple[np.ndarray, float]:
        """The weights and the bias of a linear SVM."""
        from sklearn.svm import LinearSVC

        svm = LinearSVC(C=_COST, class_weight="balanced", random_state=0).fit(self.training[rows], self.labels[rows])
        return svm.coef_[0].astype(np.float32), float(svm.intercept_[0])

    def held_out_scores(self, folds: Sequence[np.ndarray], ignored: np.ndarray | bool = False) -> np.ndarray:
        scores = np.empty(len(self.labels))
        for held in folds:
            weights, bias = self.fit(~(held | ignored))
            scores[held] = self.stored[held] @ weights + bias
        return scores

    def train(self, model: str, folds: Sequence[np.ndarray]) -> tuple[EmbeddingRanker, np.ndarray]:
        """The ranker, and each example's score when it was held out. 0 lies midway between the classes."""
        scores, (weights, bias) = self.held_out_scores(folds), self.fit(slice(None))
        midway = float(scores[self.labels].mean() + scores[~self.labels].mean()) / 2
        return EmbeddingRanker(model, weights, midway - bias), scores - midway
