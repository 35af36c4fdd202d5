"""The pictures whose global descriptors are nearest to a query's."""

import numpy as np

from cbir.core.records import GlobalDescriptors
from cbir.search.fusion import cosines
from cbir.search.scores import best_slots
from cbir.store.neighbours import Group, joined
from cbir.store.segment import Segment, one_faiss_thread
from cbir.store.snapshot import Snapshot

_FEWEST_OF_A_SEGMENT = 128
_FEW_LIVE = 512  # of a segment: so many are compared exactly


def nearest_slots(query: GlobalDescriptors, group: Group, count: int, snapshot: Snapshot) -> np.ndarray:
    """So many live slots, in order. They are chosen by rough cosines, so ask for more than you need."""
    slots, closeness = [], []
    for segment, start, end in zip(snapshot.segments, snapshot.starts, snapshot.starts[1:], strict=False):
        rows, own = _nearest_rows(query, group, count, segment, snapshot.live[start:end])
        slots.append(start + rows)
        closeness.append(own)
    return np.sort(np.concatenate(slots)[np.argsort(-np.concatenate(closeness), kind="stable")[:count]])


def _nearest_rows(
    query: GlobalDescriptors, group: Group, count: int, segment: Segment, live: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Live rows of one segment, each with the sum of its cosines."""

    def exact(summaries: np.ndarray) -> np.ndarray:
        return np.sum([cosines(query[name], summaries[name]) for name in group], axis=0)

    if (live_count := int(np.count_nonzero(live))) <= max(count, _FEW_LIVE):
        return np.flatnonzero(live), exact(segment.summaries[live])
    if group not in segment.quantised:
        closeness = exact(segment.summaries)
        return (rows := best_slots(closeness, count, live)), closeness[rows]
    # Pictures that are alike were often added together, so one segment may hold more than its share.
    wanted = max(_FEWEST_OF_A_SEGMENT, count // 2) * len(live) // live_count
    with one_faiss_thread():
        (closeness,), (rows,) = segment.quantised[group].search(joined(query, group), wanted)
    is_live = (rows >= 0) & live[rows]
    return rows[is_live], closeness[is_live]
