"""Look a query's features up in a large collection, at a cost that all but stops growing with it."""

import numpy as np

from cbir.describe.extraction import Probes
from cbir.store.snapshot import Hits, Snapshot

_RADIUS = 20  # among so many features, only a close match stands out from chance


def telling_hits(probes: Probes, snapshot: Snapshot, most_postings: int) -> Hits:
    """The hits of the probes that say the most for their cost.

    A long list is a common word, which costs much and says little; a feature's later words match less often.
    """
    lengths = snapshot.list_lengths[probes.words]
    order = np.argsort((lengths * np.arange(1, lengths.shape[1] + 1) ** 1.5).ravel(), kind="stable")
    chosen = np.sort(order[lengths.ravel()[order].cumsum() <= most_postings])
    hits = snapshot.search(probes.words.ravel()[chosen], probes.signatures.ravel()[chosen], _RADIUS)
    return Hits(chosen[hits.probe], hits.slot, hits.posting, hits.distance)
