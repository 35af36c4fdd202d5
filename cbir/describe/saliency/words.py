"""The small, flat codebook that the learnt measures use, and how patches are assigned to its words."""

from dataclasses import dataclass

import cv2
import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.clustering import kmeans, principal_axes

WORDS = 1000
_MOST_AXES = 64
_ROWS_A_PASS = 128  # their distances to every word stay in cache
_FAINTEST = -40.0  # the logarithm of a share; subnormal numbers are slow

f32 = np.float32


@dataclass(frozen=True, eq=False)
class Assignment:
    """The contextual paper's α, patches × words. A hard one is never written out."""

    words: np.ndarray
    """Each patch's nearest word."""
    word_count: int
    shares: np.ndarray | None = None
    """α, if it is soft. Each row sums to 1."""

    def pool(self, weights: np.ndarray) -> np.ndarray:
        """αᵀ × weights: from patches × columns to words × columns."""
        if self.shares is not None:
            return (weights.T @ self.shares).T
        return np.stack([np.bincount(self.words, column, self.word_count) for column in weights.T], axis=1, dtype=f32)

    def spread(self, table: np.ndarray) -> np.ndarray:
        """α × table: from a value or a row for each word to one for each patch."""
        return table[self.words] if self.shares is None else (table.T @ self.shares.T).T

    def histogram(self, rows: np.ndarray) -> np.ndarray:
        """How much of each word these patches hold."""
        return self.pool(np.bincount(rows, minlength=len(self.words)).astype(f32)[:, None])[:, 0]


def train_codebook(descriptors: np.ndarray, seed: int = 0) -> Arrays:
    """The `codebook`, by k-means. Long words are kept within the descriptors' main `axes`, which halves a search."""
    if descriptors.shape[1] <= _MOST_AXES:
        return {"codebook": kmeans(descriptors, WORDS, seed).astype(np.float16)}
    mean = descriptors.mean(axis=0, dtype=np.float64).astype(f32)
    axes = np.ascontiguousarray(principal_axes(descriptors - mean, _MOST_AXES)[1], f32)
    centres = kmeans((descriptors - mean) @ axes, WORDS, seed) @ axes.T + mean
    return {"codebook": centres.astype(np.float16), "axes": axes}


def assign_words(
    descriptors: np.ndarray, codebook: np.ndarray, soft_width: float = 0.0, axes: np.ndarray | None = None
) -> Assignment:
    """With a width, a patch is shared among the words by a Gaussian of that σ around each.

    `axes` only save time: what lies off them is equally far from every word.
    """
    centres = codebook.astype(f32)
    if axes is not None:
        descriptors, centres = descriptors @ axes, centres @ axes
    mean = centres.mean(axis=0)  # distances are differences of large products, so keep those small
    centres -= mean
    # With a 1 after each descriptor, one product gives x·c − |c|²/2, which is largest for the nearest word.
    points = np.column_stack([descriptors - mean, np.ones(len(descriptors), f32)])
    planes = np.vstack([centres.T, np.einsum("ij,ij->i", centres, centres) / -2]) / f32(soft_width or 1) ** 2
    words = np.empty(len(points), np.int64)
    closeness = np.empty((len(points) if soft_width else _ROWS_A_PASS, len(centres)), f32)
    for start in range(0, len(points), _ROWS_A_PASS):
        rows = slice(start, start + _ROWS_A_PASS)
        block = np.matmul(points[rows], planes, out=closeness[rows] if soft_width else closeness[: len(words[rows])])
        words[rows] = block.argmax(axis=1)
        if soft_width:
            block -= np.take_along_axis(block, words[rows, None], axis=1)
            cv2.exp(block.clip(f32(_FAINTEST), 0, out=block), block)
            block *= 1 / np.einsum("ij->i", block)[:, None]
    return Assignment(words, len(centres), closeness if soft_width else None)
