"""The searchable pictures at one moment: several segments seen as one, less the removed pictures."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cbir.core.records import Record
from cbir.store.segment import NUMBER_SHIFT, SLOT_SHIFT, Segment


@dataclass(frozen=True, eq=False)
class Hits:
    """Stored features that are near the probes: one row each, in probe order within a segment."""

    probe: np.ndarray
    """The probe's position in the flattened search."""
    slot: np.ndarray
    """The picture's position in the snapshot."""
    posting: np.ndarray
    distance: np.ndarray

    @property
    def number(self) -> np.ndarray:
        """The feature's position in its picture's record."""
        return self.posting >> NUMBER_SHIFT & 0xFFFF

    def subset(self, kept: np.ndarray) -> "Hits":
        return Hits(self.probe[kept], self.slot[kept], self.posting[kept], self.distance[kept])


class Snapshot:
    """`ids`, `sizes`, `feature_counts` and `live` have a row for each slot."""

    def __init__(self, segments: Sequence[Segment], masked_ids: np.ndarray | Sequence[int] = ()) -> None:
        self.segments = segments
        self.ids, self.sizes, self.feature_counts = (
            np.concatenate([segment.summaries[field] for segment in segments]).astype(np.int64)
            for field in ("id", "size", "features")
        )
        self.live = ~np.isin(self.ids, masked_ids)
        self.words: int = segments[0].postings.nlist
        self._all_live = bool(self.live.all())

    @classmethod
    def of(cls, records: Iterable[Record], words: int) -> "Snapshot":
        """A collection held in memory, whose ids and slots both count from 0."""
        numbered = list(enumerate(records))
        step = 1 << 63 - SLOT_SHIFT
        return cls([Segment.build(numbered[i : i + step], words) for i in range(0, len(numbered) or 1, step)])

    def __len__(self) -> int:
        return len(self.ids)

    @functools.cached_property
    def total_features(self) -> int:
        return int(self.feature_counts[self.live].sum())

    @functools.cached_property
    def list_lengths(self) -> np.ndarray:
        """How many postings a search of each word reads."""
        return np.sum([segment.list_lengths for segment in self.segments], axis=0)

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int) -> Hits:
        parts, first_slot = [], 0
        for segment in self.segments:
            limits, distances, postings = segment.search(words, signatures, radius)
            probes = np.repeat(np.arange(words.size), np.diff(limits).astype(np.int64))
            parts.append((probes, (postings >> SLOT_SHIFT) + first_slot, postings, distances.astype(np.uint8)))
            first_slot += len(segment.summaries)
        hits = Hits(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))
        return hits if self._all_live else hits.subset(self.live[hits.slot])
