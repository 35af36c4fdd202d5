"""List each picture once: a tile stands for its picture, and a frame for its stretch of video."""

from collections.abc import Collection

import numpy as np

from cbir.media.sampling import LONGEST_GAP
from cbir.search.scores import best_slots
from cbir.store.layout import Layout

SLOTS_A_RESULT = 30
"""Where tiles or frames are indexed, so many may stand for one result."""

_LONGEST_BREAK = 2 * LONGEST_GAP  # verified frames that are no further apart are one run


def best_distinct(
    scores: np.ndarray, count: int, eligible: np.ndarray, layout: Layout | None, verified: Collection[int] = ()
) -> np.ndarray:
    """As `best_slots`, with only the best of each picture, of each run of verified frames, and of any other video.

    An unverified tile is left out: it would give a large picture many chances to look like anything.
    """
    if layout is None:
        return best_slots(scores, count, eligible)
    is_verified, is_frame = np.zeros(len(scores), bool), layout.time >= 0
    is_verified[list(verified)] = True
    groups, found = np.where(is_frame, layout.head, layout.picture), np.flatnonzero(is_verified & is_frame & eligible)
    found = found[np.lexsort((layout.time[found], layout.head[found]))]
    starts_run = (np.diff(layout.head[found], prepend=-1) != 0) | (
        np.diff(layout.time[found], prepend=0) > _LONGEST_BREAK
    )
    groups[found] = -np.cumsum(starts_run)
    eligible = eligible & (is_verified | ~(layout.is_tile | np.isin(layout.head, layout.head[found])))
    depth = count
    while True:
        slots = best_slots(scores, depth, eligible)
        firsts = np.sort(np.unique(groups[slots], return_index=True)[1])
        if len(firsts) >= count or len(slots) < depth:
            return slots[firsts[:count]]
        depth *= 8
