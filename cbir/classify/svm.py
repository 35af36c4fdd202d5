"""A Gaussian-kernel SVM on a fixed number of landmarks: Williams and Seeger, NIPS 2000.

Training is linear in the kernel values, so using the SVM is one matrix product, one exponential and another
product. It is kept as plain arrays, and only training needs scikit-learn.
"""

import functools
import warnings
from dataclasses import dataclass

import numpy as np

from cbir.core.arrays import Arrays

_ROWS_A_BLOCK = 512  # so that a block's kernel values stay in the processor's cache
_SMALLEST_VARIANCE = 1e-3  # of the median one: narrower axes would only magnify rounding

f32 = np.float32


@dataclass(frozen=True, eq=False)
class Kernel:
    """exp(−γ |x − landmark|²) for each landmark."""

    landmarks: np.ndarray
    gamma: float

    @classmethod
    def around(cls, landmarks: np.ndarray, points: np.ndarray, sharpness: float) -> Kernel:
        """γ is `sharpness` over the points' total variance. Landmarks are rounded as they will be stored."""
        variance = float(points.var(axis=0).sum())
        return cls(landmarks.astype(np.float16).astype(f32), sharpness / variance if variance else 1.0)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Points × landmarks."""
        squares = np.einsum("ij,ij->i", points, points)[:, None]
        values = np.hstack([points, squares, np.ones_like(squares)], dtype=f32) @ self._planes
        return np.exp(values, out=values)

    @functools.cached_property
    def _planes(self) -> np.ndarray:
        """With |x|² and 1 after each point, one product gives the whole exponent."""
        squares = np.einsum("ij,ij->i", self.landmarks, self.landmarks)
        return f32(self.gamma) * np.vstack([2 * self.landmarks.T, -np.ones_like(squares), -squares])

    def nystroem(self) -> np.ndarray:
        """Takes kernel values to the space in which the kernel is a dot product."""
        return whitening(self(self.landmarks))


@dataclass(frozen=True, eq=False)
class Svm:
    kernel: Kernel
    weights: np.ndarray
    """Landmarks × classes."""
    bias: np.ndarray

    def margins(self, points: np.ndarray) -> np.ndarray:
        """Points × classes: positive where a point is taken for that class rather than the others."""
        starts = range(0, len(points) or 1, _ROWS_A_BLOCK)
        return np.concatenate([self.kernel(points[i : i + _ROWS_A_BLOCK]) @ self.weights for i in starts]) + self.bias

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        return {
            f"{name}.landmarks": self.kernel.landmarks.astype(np.float16),
            f"{name}.gamma": np.array(self.kernel.gamma),
            f"{name}.weights": self.weights,
            f"{name}.bias": self.bias,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, name: str) -> Svm:
        kernel = Kernel(arrays[f"{name}.landmarks"].astype(f32), float(arrays[f"{name}.gamma"]))
        return cls(kernel, arrays[f"{name}.weights"], arrays[f"{name}.bias"])


def whitening(products: np.ndarray) -> np.ndarray:
    """An upper triangular W such that Wᵀ · products · W is the identity, but for the narrowest axes."""
    from scipy.linalg import lapack

    matrix = products.astype(np.float64)
    variances = np.linalg.eigvalsh(matrix)
    floor = _SMALLEST_VARIANCE * max(np.median(variances), 1e-3 * variances[-1] / len(variances)) + 1e-12
    matrix[np.diag_indices_from(matrix)] += floor - min(variances[0], 0)  # rounding can leave a variance below 0
    return lapack.dtrtri(np.linalg.cholesky(matrix).T)[0].astype(f32)


def fit_svm(kernel: Kernel, basis: np.ndarray, values: np.ndarray, labels: np.ndarray, cost: float) -> Svm:
    """Fit rows of kernel values, measuring the margin in a `whitening`. Labels count from 0, and weigh the same."""
    from scipy.linalg import blas
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    centre = values.mean(axis=0)  # liblinear penalises the bias, and converges slowly far from the origin
    linear = LinearSVC(C=cost, dual=True, tol=0.1, class_weight="balanced", random_state=0)
    # In blocks, straight into liblinear's type: whole copies of so large a matrix cost more than the product.
    design = np.empty((len(values), basis.shape[1]))
    for start in range(0, len(values), _ROWS_A_BLOCK):
        rows = slice(start, start + _ROWS_A_BLOCK)
        design[rows] = blas.strmm(1, basis, (values[rows] - centre).T, trans_a=True, overwrite_b=True).T
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        linear.fit(design, labels)
    weights = basis @ linear.coef_.T
    bias = linear.intercept_ - centre @ weights
    if len(linear.classes_) == 2:
        weights, bias = np.hstack([-weights, weights]), np.hstack([-bias, bias])
    return Svm(kernel, weights.astype(f32), bias.astype(f32))
