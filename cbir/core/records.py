"""What is kept of a picture. See docs/architecture.md for the stored format."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

FEATURE = np.dtype([("word", "<u2"), ("signature", "<u8"), ("geometry", "<u4"), ("saliency", "u1")])

EMBEDDING = "embedding"
"""The name of the global descriptor that a neural model gives."""

GlobalDescriptors = Mapping[str, np.ndarray]
"""The vectors that describe a picture as a whole, as signed bytes, by their descriptors' names."""


@dataclass(frozen=True, eq=False)
class Record:
    size: tuple[int, int]
    """Width and height of the original, upright picture."""
    features: np.ndarray
    """Of dtype FEATURE, in sampling order."""
    ranks: np.ndarray
    """Each feature's position in the sampling order, which has gaps where the threshold dropped some."""
    descriptors: GlobalDescriptors

    def subset(self, kept: np.ndarray | slice) -> Record:
        # As plain bytes, rows are copied ten times faster than field by field.
        rows = self.features.view(f"V{FEATURE.itemsize}")[kept]
        return Record(self.size, rows.view(FEATURE), self.ranks[kept], self.descriptors)


def pack_ranks(ranks: np.ndarray) -> bytes:
    """A bit for each place in the sampling order, or nothing if none was dropped."""
    survived = np.bincount(ranks).astype(bool)
    return b"" if survived.all() else np.packbits(survived).tobytes()


def unpack_ranks(data: bytes, count: int) -> np.ndarray:
    """Raises ValueError unless there are `count` of them."""
    ranks = np.flatnonzero(np.unpackbits(np.frombuffer(data, np.uint8))) if data else np.arange(count)
    if len(ranks) != count:
        raise ValueError("the features and their ranks differ in number")
    return ranks
