"""Find the pictures whose global descriptors are near a query's, without reading them all.

Each vector is product-quantised to a bit a value (Jégou, Douze and Schmid, 2011), and FAISS scans those codes with
lookup tables held in registers (André, Kermarrec and Le Scouarnec, 2015). The caller then computes exact cosines.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import faiss
import numpy as np

from cbir.core.records import EMBEDDING

Group = tuple[str, ...]
"""The names of descriptors that are searched together, by the sum of their cosines."""

_VALUES_A_CODE, _BITS_A_CODE = 4, 4
_TRAINING_ROWS, _TRAINING_ROUNDS = 2048, 8
_ROWS_A_BATCH = 4096


def groups_of(names: Iterable[str]) -> list[Group]:
    """Colour and texture rank together. A model's embedding is also searched alone, by words."""
    names = list(names)
    groups = tuple(name for name in names if name != EMBEDDING), tuple(name for name in names if name == EMBEDDING)
    return [group for group in groups if group]


def quantised(summaries: np.ndarray, group: Group) -> Any:
    """A FAISS index of these rows."""
    sample = joined(summaries[:: max(1, len(summaries) // _TRAINING_ROWS)], group)
    width = sample.shape[1]
    index = faiss.IndexPQFastScan(width, width // _VALUES_A_CODE, _BITS_A_CODE, faiss.METRIC_INNER_PRODUCT)
    index.pq.cp.niter, index.pq.cp.min_points_per_centroid = _TRAINING_ROUNDS, 1
    index.train(sample)
    for start in range(0, len(summaries), _ROWS_A_BATCH):
        index.add(joined(summaries[start : start + _ROWS_A_BATCH], group))
    return index


def quantised_bytes(pictures: int, values: int) -> int:
    return pictures * values * _BITS_A_CODE // (8 * _VALUES_A_CODE) + 4 * values * 2**_BITS_A_CODE


def joined(descriptors: np.ndarray | Mapping[str, np.ndarray], group: Group) -> np.ndarray:
    """A row for each picture: its descriptors at unit length, end to end."""
    parts = [np.atleast_2d(descriptors[name]).astype(np.float32) for name in group]
    parts = [part / np.sqrt(np.einsum("ij,ij->i", part, part) + 1)[:, None] for part in parts]
    padding = -sum(part.shape[1] for part in parts) % _VALUES_A_CODE
    return np.hstack([*parts, np.zeros((len(parts[0]), padding), np.float32)])
