"""What measures and samplers are given, and what they give back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.features import Detection
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.describe.saliency.words import Assignment, assign_words

_REMAP_LIMIT = 32_000  # OpenCV's, on the points of one call
_ROUNDING = 16  # scores that differ by only so many of their last bits are alike


@dataclass(frozen=True, eq=False)
class Candidates:
    """A picture's keypoints before selection. Anything costly is computed on first use."""

    pixels: np.ndarray
    """Height × width × 3, uint8, RGB."""
    keypoints: Detection
    statistics: Arrays = field(default_factory=dict)
    """What the measure learnt from the collection."""

    def __len__(self) -> int:
        return len(self.keypoints)

    @cached_property
    def gbvs(self) -> np.ndarray:
        return gbvs_map(self.pixels)

    @property
    def descriptors(self) -> np.ndarray:
        """Those of every keypoint."""
        return self._all_described[0]

    @cached_property
    def assignment(self) -> Assignment:
        """Every keypoint's words in the codebook that was learnt with the statistics."""
        learnt = self.statistics
        return assign_words(self.descriptors, learnt["codebook"], float(learnt["soft_width"]), learnt.get("axes"))

    @cached_property
    def _all_described(self) -> tuple[np.ndarray, np.ndarray]:
        return self.keypoints.describe(np.arange(len(self)))

    def describe(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Descriptors and angles of these keypoints, reusing any that the measure needed."""
        if "_all_described" in vars(self):
            descriptors, angles = self._all_described
            return descriptors[rows], angles[rows]
        return self.keypoints.describe(rows)

    def read_map(self, heat: np.ndarray) -> np.ndarray:
        """The values at the keypoints of a map of any size that covers the picture."""
        across = np.divide(heat.shape[::-1], self.pixels.shape[1::-1], dtype=np.float32)
        parts = np.array_split(self.keypoints.xy * across - np.float32(0.5), len(self) // _REMAP_LIMIT + 1)
        return np.concatenate(
            [cv2.remap(heat, part[None], None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)[0] for part in parts]
        )


@dataclass(frozen=True)
class Learning:
    """How a measure learns from a sample of the collection: by which events each picture has."""

    events: Callable[[Candidates], np.ndarray]
    """Each keypoint's event: a number below the count of words times `events_a_word`."""
    events_a_word: int
    summarise: Callable[[np.ndarray, Sequence[str]], Arrays]
    """Pictures × events as booleans, and the pictures' labels → statistics."""
    needs_labels: bool = False


@dataclass(frozen=True)
class Measure:
    score: Callable[[Candidates], np.ndarray]
    """A value for each keypoint, or a 2-D map of any size that covers the picture. Any range will do."""
    learning: Learning | None = None


def scaled_scores(candidates: Candidates, measure: Measure) -> np.ndarray:
    """The measure's values or map, from 0 to 1 within the picture; 1 if all are alike."""
    values = np.asarray(measure.score(candidates))
    low, high = float(values.min()), float(values.max())
    if high - low <= _ROUNDING * np.finfo(np.result_type(values, np.float32)).eps * abs(high):
        return np.ones(values.shape, np.float32)
    return ((values - low) / (high - low)).astype(np.float32, copy=False)


def salience(candidates: Candidates, measure: Measure) -> np.ndarray:
    """Each keypoint's saliency as its stored byte: 0 to 255 within the picture, and 255 if all are alike."""
    if not len(candidates):
        return np.empty(0, np.uint8)
    values = scaled_scores(candidates, measure)
    return np.rint(255 * (candidates.read_map(values) if values.ndim == 2 else values)).astype(np.uint8)
