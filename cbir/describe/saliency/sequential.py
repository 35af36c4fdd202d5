"""Sequential sampling, the contextual paper's equation 8: each pick best predicts what earlier picks do not.

Patches with the same event predict alike, so the work is on a picture's distinct events, not on pairs of patches.
The objective is submodular: a gain can only fall, so an old one is an upper bound, and few need computing again.
"""

import numpy as np

from cbir.core.arrays import Arrays
from cbir.describe.kernels import helper, kernel
from cbir.describe.saliency.contextual import presence_of

_LEAST_GAIN = 1e-4  # of a patch's probability; less is rounding

f32 = np.float32


def sequential_picks(events: np.ndarray, statistics: Arrays, most: int) -> np.ndarray:
    """From each patch's event, up to `most` patches in the order picked. It stops when no patch adds anything.

    Of the patches that share an event, the first is taken.
    """
    distinct, first, counts = np.unique(events, return_index=True, return_counts=True)
    presence = presence_of(distinct, statistics)
    together = presence @ presence.T  # whole numbers, so exact
    per_picture = 1 / together.diagonal().clip(1)
    patches = counts.astype(f32)
    gains = together @ patches * per_picture
    picks = np.empty(min(most, len(distinct)), np.int64)
    heap = np.argsort(-gains, kind="stable")
    return first[picks[: _lazy_greedy(together, per_picture, patches, gains, heap, np.zeros_like(gains), picks)]]


@kernel
def _lazy_greedy(
    together: np.ndarray,
    per_picture: np.ndarray,
    patches: np.ndarray,
    gains: np.ndarray,
    heap: np.ndarray,
    best: np.ndarray,
    picks: np.ndarray,
) -> int:
    """`heap` has the event with the largest bound on top. `best` is each event's probability given the picks."""
    count = 0
    while count < len(picks) and gains[heap[0]] > _LEAST_GAIN:
        event = heap[0]
        row, share, gain = together[event], per_picture[event], f32(0)
        for other in range(len(row)):
            rise = row[other] * share - best[other]
            gain += patches[other] * (rise if rise > f32(1e-6) else f32(0))
        gains[event] = gain
        _sink(heap, gains)
        if heap[0] == event and gain > _LEAST_GAIN:
            for other in range(len(row)):
                chance = row[other] * share
                best[other] = chance if chance > best[other] else best[other]
            picks[count] = event
            count += 1
    return count


@helper
def _sink(heap: np.ndarray, gains: np.ndarray) -> None:
    """Move the top down to where its gain belongs."""
    top, place, child = heap[0], 0, 1
    while child < len(heap):
        if child + 1 < len(heap) and gains[heap[child + 1]] > gains[heap[child]]:
            child += 1
        if gains[heap[child]] <= gains[top]:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = top
