"""Categories: a Gaussian-kernel SVM over word histograms, as in Parikh, Zitnick and Chen, ECCV 2008."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from cbir.classify.histograms import CategoryRecipe, describe
from cbir.classify.svm import Kernel, Svm, fit_svm
from cbir.classify.validation import Confusion
from cbir.core.arrays import Arrays, pack_arrays, unpack_arrays
from cbir.describe.clustering import kmeans

_RIDGE = 0.3  # of the total variance


@dataclass(frozen=True)
class Fitting:
    sharpness: float = 0.25
    """γ times the histograms' total variance."""
    cost: float = 30.0
    centres: int = 64
    """Landmarks to share among the classes. With one for each picture, the kernel is exact."""


@dataclass(frozen=True, eq=False)
class CategoryModel:
    labels: list[str]
    recipe: CategoryRecipe
    statistics: Sequence[Arrays]
    svm: Svm

    def margins(self, pixels: np.ndarray) -> np.ndarray:
        """One for each label. The largest wins, and is above 0 if the picture is clearly of that class."""
        return self.svm.margins(describe(pixels, self.recipe, self.statistics)[None])[0]

    def to_bytes(self) -> bytes:
        about = json.dumps({"labels": self.labels, "recipe": asdict(self.recipe)}).encode()
        learnt = {f"{n}.{key}": value for n, arrays in enumerate(self.statistics) for key, value in arrays.items()}
        return pack_arrays({"about": np.frombuffer(about, np.uint8), **learnt, **self.svm.to_arrays("svm")})

    @classmethod
    def from_bytes(cls, data: bytes) -> CategoryModel:
        arrays = unpack_arrays(data)
        about = json.loads(arrays["about"].tobytes())
        recipe = CategoryRecipe(**about["recipe"])
        statistics = [
            {key.removeprefix(f"{n}."): value for key, value in arrays.items() if key.startswith(f"{n}.")}
            for n in range(len(recipe.channels))
        ]
        return cls(about["labels"], recipe, statistics, Svm.from_arrays(arrays, "svm"))


def fit_classes(histograms: np.ndarray, classes: np.ndarray, fitting: Fitting) -> Svm:
    members = [histograms[classes == number] for number in range(classes.max() + 1)]
    share = max(2, fitting.centres // len(members))
    # Whole numbers compress to a few bits each.
    centres = np.rint(np.vstack([kmeans(rows, min(share, len(rows))) for rows in members]))
    kernel = Kernel.around(np.vstack([centres, _class_landmarks(histograms, classes)]), histograms, fitting.sharpness)
    return fit_svm(kernel, kernel.nystroem(), kernel(histograms), classes, fitting.cost)


def _class_landmarks(histograms: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The mean, and a step from it towards each class. They stand in for hundreds of centres."""
    from sklearn.linear_model import Ridge

    mean, variance = histograms.mean(axis=0), float(histograms.var(axis=0).sum()) or 1.0
    one_hot = np.eye(classes.max() + 1, dtype=np.float32)[classes]
    directions = Ridge(_RIDGE * variance).fit(histograms, one_hot).coef_
    lengths = np.linalg.norm(directions, axis=1)[:, None].clip(1e-12)
    return np.vstack([mean, mean + directions * np.sqrt(variance) / 2 / lengths])


def cross_validate(
    histograms: np.ndarray, classes: np.ndarray, labels: Sequence[str], folds: Sequence[np.ndarray], fitting: Fitting
) -> Confusion:
    """Each fold, as an SVM that was fitted to the other pictures labels it."""
    margins = [fit_classes(histograms[~held], classes[~held], fitting).margins(histograms[held]) for held in folds]
    return Confusion.of(labels, np.concatenate([classes[held] for held in folds]), np.vstack(margins).argmax(axis=1))
