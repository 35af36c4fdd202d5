"""The measures that the contextual paper compares its own with."""

from collections.abc import Sequence

import cv2
import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.saliency.base import Candidates, Learning, Measure

_HARRIS_SIZE = 256  # the longer side, so that the window below is about a quarter of a grid patch
_HARRIS_WINDOW, _HARRIS_K = 5, 0.04


def harris_map(pixels: np.ndarray) -> np.ndarray:
    """Harris and Stephens, 1988. The response is quartic in contrast, so its fourth root is what fills a byte."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    size = [max(1, round(side * _HARRIS_SIZE / max(grey.shape))) for side in grey.shape[::-1]]
    response = cv2.cornerHarris(cv2.resize(grey, size, interpolation=cv2.INTER_AREA), _HARRIS_WINDOW, 3, _HARRIS_K)
    return np.sqrt(np.sqrt(response.clip(0)))


def mutual_information(seen: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """From pictures × words: in bits, what each word's presence in a picture says of the picture's label."""
    classes = np.unique(np.array(labels, object), return_inverse=True)[1]
    prior = np.bincount(classes)[:, None] / len(labels)
    present = np.stack([seen[classes == label].sum(axis=0) for label in range(len(prior))]) / len(labels)
    joint = np.stack([present, prior - present])
    independent = joint.sum(axis=1, keepdims=True) * prior
    return (joint * np.log2(np.divide(joint, independent, np.ones_like(joint), where=joint > 0))).sum(axis=(0, 1))


def _learn_information(seen: np.ndarray, labels: Sequence[str]) -> Arrays:
    return {"information": mutual_information(seen, labels).astype(np.float32)}


def _information(candidates: Candidates) -> np.ndarray:
    return candidates.assignment.spread(candidates.statistics["information"])


UNIFORM = Measure(lambda candidates: np.ones(len(candidates)))
HARRIS = Measure(lambda candidates: harris_map(candidates.pixels))
DISCRIMINATIVE = Measure(
    _information, Learning(lambda candidates: candidates.assignment.words, 1, _learn_information, needs_labels=True)
)
