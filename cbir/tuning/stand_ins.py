"""Stand-ins that grow a sample to the size of a large collection, to measure cost. They tell nothing of accuracy."""

from collections.abc import Iterator, Sequence

import numpy as np

from cbir.core.records import Record


def stand_ins(records: Sequence[Record], count: int, seed: int = 0) -> Iterator[Record]:
    """Each has a real picture's size and feature count, and features drawn from all of them.

    An eighth of each signature's bits are flipped, and each global descriptor is a blend of two. So the lists are as
    uneven as real ones and yield at least as many hits, yet no stand-in is a copy of anything.
    """
    random = np.random.default_rng(seed)
    pool = np.concatenate([record.features for record in records])
    for model, other in random.integers(len(records), size=(count, 2)):
        record, length = records[model], len(records[model].features)
        features = pool[random.integers(max(1, len(pool)), size=length)]
        features["signature"] ^= np.bitwise_and.reduce(random.integers(2**64, size=(3, length), dtype=np.uint64))
        blends = {name: own // 2 + records[other].descriptors[name] // 2 for name, own in record.descriptors.items()}
        yield Record(record.size, features, record.ranks, blends)
