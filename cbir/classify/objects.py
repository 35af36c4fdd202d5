"""An object, as two SVMs that give each stored feature a margin: after Zdziarski and Dahyot, 2012.

The voter is the paper's: it tells, from a descriptor alone, whether the feature lies on the object. The ranker is
fitted so that the *mean* of its margins tells whole pictures apart, which ranks far better than the mean vote.
It also sees each feature's size and direction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbir.classify.embedding_ranker import EmbeddedExamples, EmbeddingRanker
from cbir.classify.svm import Kernel, Svm, fit_svm, whitening
from cbir.classify.validation import Confusion, area_under_curve, held_out_folds
from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.geometry import unpack_geometry
from cbir.core.settings import Settings
from cbir.describe.clustering import kmeans
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.recipe import Recipe
from cbir.describe.selection import survives
from cbir.describe.vocabulary import Vocabulary

LABELS = ("other", "object")

_VOTER_CENTRES, _RANKER_CENTRES = 896, 384
_FEATURES_A_CLASS = 20_000
_VOTER_SHARPNESS, _RANKER_SHARPNESS = 1.5, 2.0
_VOTER_COST, _RANKER_COST = 0.2, 0.3
_DIRECTION_WEIGHT, _OCTAVE_WEIGHT = 0.7, 0.3  # in standard deviations of a descriptor
_PRIOR_FEATURES = 16  # that vote "no", so that a few lucky ones cannot carry an almost blank picture
_THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)  # part of the stored format
_NEARLY_BEST = 0.97
_FILTERING_ROUNDS = 3


@dataclass(frozen=True, eq=False)
class Example:
    """One training picture, as arrays of FEATURE records in sampling order."""

    is_positive: bool
    training: np.ndarray
    """What to learn from: the features in its boxes, or all of them."""
    stored: np.ndarray
    """What the index would keep of the whole picture."""
    embeddings: tuple[np.ndarray, ...] = ()
    """If the index has a neural model: the whole picture's, then each box's."""


@dataclass(frozen=True)
class Validation:
    """How the model did on pictures that were held out."""

    features: Confusion
    pictures: Confusion
    auc: float


@dataclass(frozen=True, eq=False)
class ObjectModel:
    voter: Svm
    ranker: Svm
    unit: float
    """The standard deviation of a descriptor, which sets the weight of size and direction beside it."""
    threshold: float
    cutoffs: np.ndarray
    """At each of _THRESHOLDS, the pooled margin midway between held-out positives and negatives."""
    by_embedding: EmbeddingRanker | None = None
    """It takes the ranker's place for as long as the index has the neural model that it was trained with."""

    def votes(self, points: np.ndarray) -> np.ndarray:
        """The margin of each decoded descriptor: positive on the object."""
        return self.voter.margins(points)[:, 1]

    def margins(self, features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
        """The vote of each FEATURE record."""
        return self.votes(_decoded(features, vocabulary))

    def score(self, features: np.ndarray, vocabulary: Vocabulary, threshold: float | None = None) -> float:
        """Above 0 if the picture with these FEATURE records is taken to show the object."""
        threshold = self.threshold if threshold is None else threshold
        counted = features[salient(features, threshold)]
        margins = self.ranker.margins(_with_geometry(counted, vocabulary, self.unit))[:, 1]
        return float(_pooled(margins.sum(), len(margins)) - np.interp(threshold, _THRESHOLDS, self.cutoffs))

    def to_bytes(self) -> bytes:
        numbers = {"unit": self.unit, "threshold": self.threshold, "cutoffs": self.cutoffs}
        svms = self.voter.to_arrays("voter") | self.ranker.to_arrays("ranker")
        return pack_arrays(numbers | svms | (self.by_embedding.to_arrays() if self.by_embedding else {}))

    @classmethod
    def from_bytes(cls, data: bytes) -> ObjectModel:
        arrays = unpack_arrays(data)
        voter, ranker = Svm.from_arrays(arrays, "voter"), Svm.from_arrays(arrays, "ranker")
        return cls(
            voter,
            ranker,
            float(arrays["unit"]),
            float(arrays["threshold"]),
            arrays["cutoffs"],
            EmbeddingRanker.from_arrays(arrays),
        )


def salient(features: np.ndarray, threshold: float) -> np.ndarray:
    """Which FEATURE records reach the threshold."""
    bare = Settings(threshold=threshold, max_features=0, min_features=0)
    return survives(np.arange(len(features)), features["saliency"], bare)


def train_voter(points: np.ndarray, on_object: np.ndarray) -> Svm:
    """The per-feature SVM, from descriptors of any kind."""
    centres = [_centres(points[side], _VOTER_CENTRES // 2) for side in (on_object, ~on_object)]
    kernel = Kernel.around(np.vstack([*centres, _axis_landmarks(points, on_object)]), points, _VOTER_SHARPNESS)
    return fit_svm(kernel, kernel.nystroem(), kernel(points), on_object, _VOTER_COST)


def train_object(examples: Sequence[Example], recipe: Recipe) -> tuple[ObjectModel, Validation]:
    vocabulary = recipe.vocabulary
    labels = np.array([example.is_positive for example in examples])
    folds = held_out_folds(labels)
    features, owners = _sample(examples, labels)
    points, held = _decoded(features, vocabulary), folds[0][owners]
    # Half of the features do for the trial voter, whose table is then on the cautious side.
    votes = train_voter(points[~held][::2], labels[owners[~held]][::2]).margins(points[held])[:, 1]

    ranking = _Ranking.of(examples, vocabulary)
    scores = ranking.held_out_scores(folds)
    # Where every feature is as salient as the next, the examples say nothing about a threshold.
    best = _best_threshold(scores, labels) if np.ptp(ranking.counts[labels], axis=1).any() else 0
    cutoffs = ((scores[labels].mean(axis=0) + scores[~labels].mean(axis=0)) / 2).clip(-1)  # a blank scores -1
    voter, ranker = train_voter(points, labels[owners]), ranking.fit(slice(None))
    by_embedding, margins = None, scores[:, best] - cutoffs[best]
    if recipe.settings.has_model:
        by_embedding, margins = _embedded(examples).train(recipe.settings.model, folds)
    return ObjectModel(voter, ranker, ranking.unit, _THRESHOLDS[best], cutoffs, by_embedding), Validation(
        features=Confusion.of(LABELS, labels[owners[held]], votes > 0),
        pictures=Confusion.of(LABELS, labels, margins > 0),
        auc=area_under_curve(margins[labels], margins[~labels]),
    )


def likely_positives(examples: Sequence[Example], recipe: Recipe) -> np.ndarray:
    """Which negatives look like the object when they are held out. Pictures drawn from an index may show it."""
    ranking = _embedded(examples) if recipe.settings.has_model else _Ranking.of(examples, recipe.vocabulary)
    labels, suspect = ranking.labels, np.zeros(len(examples), bool)
    for seed in range(_FILTERING_ROUNDS):  # with some set aside, the next ranker sees the others more clearly
        scores = ranking.held_out_scores(held_out_folds(labels, seed), ignored=suspect)
        scores = scores.reshape(len(labels), -1).mean(axis=1)
        suspect = ~labels & (scores > max(np.quantile(scores[labels], 0.1), np.median(scores[~labels])))
    return suspect


def _embedded(examples: Sequence[Example]) -> EmbeddedExamples:
    each = [unit_length(np.array(example.embeddings)) for example in examples]
    training, stored = np.array([rows.sum(axis=0) for rows in each]), np.array([rows[0] for rows in each])
    return EmbeddedExamples(np.array([example.is_positive for example in examples]), unit_length(training), stored)


@dataclass(frozen=True, eq=False)
class _Ranking:
    """The examples as sums of kernel values, from which a ranker is fitted and tried in milliseconds."""

    unit: float
    kernel: Kernel
    basis: np.ndarray
    labels: np.ndarray
    means: np.ndarray
    """Examples × landmarks, of the training features."""
    sums: np.ndarray
    """Examples × thresholds × landmarks, of the stored features."""
    counts: np.ndarray

    @classmethod
    def of(cls, examples: Sequence[Example], vocabulary: Vocabulary) -> _Ranking:
        labels = np.array([example.is_positive for example in examples])
        features, _ = _sample(examples, labels)
        unit = float(np.sqrt(_decoded(features, vocabulary).var(axis=0).sum()))
        points = _with_geometry(features, vocabulary, unit)
        kernel = Kernel.around(_centres(points, _RANKER_CENTRES), points, _RANKER_SHARPNESS)
        # Margins that swing from feature to feature give a noisy mean, so that swing is what the SVM penalises.
        basis = whitening(np.cov(kernel(points), rowvar=False, dtype=np.float32))
        means, sums, counts = [], [], []
        for example in examples:
            weights = example.training["saliency"] + np.float32(1)
            means.append(weights / weights.sum() @ kernel(_with_geometry(example.training, vocabulary, unit)))
            counted = np.array([salient(example.stored, t) for t in _THRESHOLDS], np.float32)
            sums.append(counted @ kernel(_with_geometry(example.stored, vocabulary, unit)))
            counts.append(counted.sum(axis=1))
        return cls(unit, kernel, basis, labels, np.array(means), np.array(sums), np.array(counts))

    def fit(self, rows: np.ndarray | slice) -> Svm:
        return fit_svm(self.kernel, self.basis, self.means[rows], self.labels[rows], _RANKER_COST)

    def held_out_scores(self, folds: Sequence[np.ndarray], ignored: np.ndarray | bool = False) -> np.ndarray:
        """Examples × thresholds."""
        scores = np.empty(self.counts.shape)
        for held in folds:
            svm, counts = self.fit(~(held | ignored)), self.counts[held]
            scores[held] = _pooled(self.sums[held] @ svm.weights[:, 1] + counts * svm.bias[1], counts)
        return scores


def _pooled(total: np.ndarray, count: np.ndarray | int) -> np.ndarray:
    return (total - _PRIOR_FEATURES) / (count + _PRIOR_FEATURES)


def _best_threshold(scores: np.ndarray, labels: np.ndarray) -> int:
    """The highest, and so the quickest, that parts the classes nearly as well as any. d′ is steadier than AUC."""
    positives, negatives = scores[labels], scores[~labels]
    spread = np.sqrt(positives.var(axis=0) + negatives.var(axis=0)) + 1e-6
    separation = ((positives.mean(axis=0) - negatives.mean(axis=0)) / spread).clip(0)
    return int(np.flatnonzero(separation >= _NEARLY_BEST * separation.max())[-1]) if separation.any() else 0


def _sample(examples: Sequence[Example], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An even share of each example's training features, and the example that each came from."""
    shares = _FEATURES_A_CLASS // np.bincount(labels)
    parts = [example.training[: shares[int(example.is_positive)]] for example in examples]
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), list(map(len, parts)))


def _centres(points: np.ndarray, most: int) -> np.ndarray:
    return kmeans(points, min(most, max(2, len(points) // 4)))


def _axis_landmarks(points: np.ndarray, on_object: np.ndarray) -> np.ndarray:
    """A pair on each axis along which the classes' spreads differ: they do the work of a thousand centres."""
    mean = points.mean(axis=0)
    centred = points - mean
    signed = np.where(on_object, 1 / on_object.sum(), -1 / (~on_object).sum()).astype(np.float32)
    steps = np.linalg.eigh((centred.T * signed) @ centred)[1].T * np.sqrt(points.var(axis=0).sum()) / 2
    return np.vstack([mean + steps, mean - steps])


def _decoded(features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    return vocabulary.decode(features["word"], features["signature"])


def _with_geometry(features: np.ndarray, vocabulary: Vocabulary, unit: float) -> np.ndarray:
    _, scale, angle = unpack_geometry(features["geometry"], 1, 1)
    geometry = _DIRECTION_WEIGHT * np.cos(angle), _DIRECTION_WEIGHT * np.sin(angle), _OCTAVE_WEIGHT * np.log2(scale)
    return np.hstack([_decoded(features, vocabulary), unit * np.transpose(geometry)], dtype=np.float32)
