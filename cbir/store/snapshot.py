"""The searchable pictures at one moment: several segments seen as one, less the removed pictures."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbir.core.records import Record
from cbir.store.segment import LAST_NUMBER, MOST_SLOTS, NUMBER_SHIFT, SLOT_SHIFT, Segment, one_faiss_thread

NO_WORD = -1
"""Stands in a search for a word that is not to be looked up."""

LARGE_FEATURES = 4_000_000
_LEAST_STEP = 1 / 8  # of the budget of hits: a search stops once less than this is left
_FIRST_STRETCH, _MOST_STRETCH, _STRETCH_MARGIN = 8, 96, 2


@dataclass(frozen=True, eq=False)
class Hits:
    """Stored features that are near a query's, one row each. A query feature's hits in a segment lie together."""

    lookup: np.ndarray
    """The position, in the flattened words of the search, of the one that found it."""
    slot: np.ndarray
    """The picture's position in the snapshot."""
    posting: np.ndarray
    distance: np.ndarray
    is_complete: bool = True
    """False if some of the query was left out, to save time."""

    @property
    def number(self) -> np.ndarray:
        """The feature's position in its picture's record."""
        return (self.posting >> NUMBER_SHIFT) & LAST_NUMBER

    def subset(self, kept: np.ndarray) -> Hits:
        return Hits(self.lookup[kept], self.slot[kept], self.posting[kept], self.distance[kept], self.is_complete)


class Snapshot:
    """`ids`, `sizes`, `feature_counts` and `live` have a row for each slot."""

    def __init__(self, segments: Sequence[Segment], masked_ids: np.ndarray | Sequence[int] = ()) -> None:
        self.segments = segments
        columns = zip(*(segment.columns for segment in segments), strict=True)
        self.ids, self.sizes, self.feature_counts = map(np.concatenate, columns)
        self.live = ~is_among(self.ids, masked_ids)
        self.live_count = int(np.count_nonzero(self.live))
        self.starts = np.cumsum([0, *(len(segment.summaries) for segment in segments)])
        """Each segment's first slot."""
        self.words: int = segments[0].postings.nlist
        self.list_lengths = np.sum([segment.list_lengths for segment in segments], axis=0)
        """How many postings a search of each word reads."""

    @classmethod
    def of(cls, records: Iterable[Record], words: int) -> Snapshot:
        """A collection held in memory, whose ids and slots both count from 0."""
        numbered = list(enumerate(records))
        dimensions = {name: len(vector) for _, record in numbered[:1] for name, vector in record.descriptors.items()}
        starts = range(0, len(numbered) or 1, MOST_SLOTS)
        return cls([Segment.build(numbered[start : start + MOST_SLOTS], words, dimensions) for start in starts])

    def only(self, chosen: np.ndarray) -> Snapshot:
        """As if the other slots had been removed."""
        part = copy.copy(self)
        part.live = self.live & chosen
        part.live_count = int(np.count_nonzero(part.live))
        for stale in ("total_features", "mean_features"):
            vars(part).pop(stale, None)
        return part

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def total_features(self) -> int:
        return int(self.feature_counts.sum(where=self.live, dtype=np.int64))

    @cached_property
    def is_large(self) -> bool:
        """Whether its lists are too long to search whole. The postings of removed pictures are read too."""
        return int(self.list_lengths.sum()) > LARGE_FEATURES

    @cached_property
    def mean_features(self) -> float:
        return self.total_features / max(1, self.live_count)

    def descriptors(self, name: str) -> list[np.ndarray]:
        """Each segment's array of one global descriptor: slots × dimensions."""
        return [segment.summaries[name] for segment in self.segments]

    def descriptors_at(self, name: str, slots: np.ndarray) -> np.ndarray:
        """Those rows of one global descriptor, without a copy of the others."""
        arrays, order = self.descriptors(name), np.argsort(slots, kind="stable")
        rows = np.empty((len(slots), arrays[0].shape[1]), np.int8)
        parts = np.split(order, np.searchsorted(slots[order], self.starts[1:-1]))
        for array, start, own in zip(arrays, self.starts[:-1], parts, strict=True):
            rows[own] = array[slots[own] - start]
        return rows

    def search(self, words: np.ndarray, signatures: np.ndarray, radius: int, most_hits: float = math.inf) -> Hits:
        """Look up features, each with a row of words and its signature in each.

        A repeated pattern can make every posting a hit. So the features with the shortest lists go first, never
        more at once than could overrun `most_hits`, and the rest are left out once that is nearly used up.
        A large collection would need dozens of such steps, so there they grow while few of the postings are hits.
        """
        costs = np.where(words == NO_WORD, 0, self.list_lengths[words]).sum(axis=1)
        is_affordable = costs.sum() <= most_hits
        waiting = np.arange(len(words)) if is_affordable else np.argsort(costs, kind="stable")
        parts: list[tuple[np.ndarray, ...]] = []
        left, read, stretch = most_hits, 0, _FIRST_STRETCH if self.is_large else 1.0
        while True:
            count = np.searchsorted(costs[waiting].cumsum(), left * stretch, side="right")
            rows, waiting = waiting[:count], waiting[count:]
            with one_faiss_thread():
                parts += self._search_rows(words, signatures, rows, radius)
            found, read = sum(len(part[0]) for part in parts), read + costs[rows].sum()
            left = most_hits - found
            if self.is_large:
                stretch = min(max(read / (_STRETCH_MARGIN * found + 1), 1), _MOST_STRETCH)
            if not (count and len(waiting)) or left < _LEAST_STEP * most_hits:
                break
        columns = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        lookup, slot, posting, distance = columns
        hits = Hits(lookup, slot, posting, distance, is_complete=not len(waiting))
        return hits if self.live_count == len(self) else hits.subset(self.live[hits.slot])

    def _search_rows(
        self, words: np.ndarray, signatures: np.ndarray, rows: np.ndarray, radius: int
    ) -> Iterator[tuple[np.ndarray, ...]]:
        lookups = (rows[:, None] * words.shape[1] + np.arange(words.shape[1])).ravel()
        lookups = lookups[words.ravel()[lookups] != NO_WORD]
        asked = words.ravel()[lookups], signatures.ravel()[lookups]
        for segment, start in zip(self.segments, self.starts, strict=False):
            limits, distances, postings = segment.search(*asked, radius)
            found_by = np.repeat(lookups, np.diff(limits).astype(np.int64))
            yield found_by, (postings >> SLOT_SHIFT & MOST_SLOTS - 1) + start, postings, distances.astype(np.uint8)


def is_among(ids: np.ndarray, wanted: np.ndarray | Sequence[int]) -> np.ndarray:
    """As `np.isin`, for ids that are in order. A few wanted ones then cost next to nothing."""
    found, wanted = np.zeros(len(ids), bool), np.sort(wanted).astype(np.int64)
    places = np.searchsorted(ids, wanted)
    found[places[np.searchsorted(ids, wanted, side="right") > places]] = True
    return found
