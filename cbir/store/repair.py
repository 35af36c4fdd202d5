"""Verify an index, and rebuild what can be derived again."""

import contextlib
import logging

from cbir.core.arrays import unpack_arrays
from cbir.core.errors import CbirError
from cbir.store.edits import counted_totals
from cbir.store.failures import damaged
from cbir.store.folder import Store

_ENTRIES_A_READ = 10_000


def check(store: Store) -> int:
    """Read the catalogue and every segment whole. Rebuilds the damaged segments, and returns their number."""
    catalogue = store.catalogue
    with store.database.reading() as connection:
        catalogue.state()
        if fault := store.database.find_fault():
            raise damaged(store.database.path, fault)
        store.files.skips()
        for asset in catalogue.assets():
            unpack_arrays(asset.data)
        after = 0
        while entries := catalogue.entries(after, _ENTRIES_A_READ):
            after = entries[-1].id
        if catalogue.totals() != counted_totals(connection):
            raise damaged(store.database.path, "it has lost count of its pictures")
        ids = catalogue.fingerprints(0)[:, 0].tolist()
        if ids != [id_ for id_, _ in catalogue.records()]:  # reading a record verifies its checksum
            raise damaged(store.database.path, "some pictures have no features")
        unsound = len(store.postings.damaged(thorough=True))
        snapshot, _ = store.postings.snapshot()
        is_in_step = snapshot.ids[snapshot.live].tolist() == ids
        segments = len(catalogue.segments())
    if unsound or not is_in_step:
        with store.locked():
            if not is_in_step:
                catalogue.drop_segments()
            store.postings.settle(thorough=True)
    return unsound if is_in_step else segments


def repair_segments(store: Store) -> None:
    """Rewrite the damaged segments, if the index is writable and idle."""
    logging.getLogger("cbir").warning("A search segment was lost or damaged. Rebuilding it from the catalogue.")
    with contextlib.suppress(CbirError), store.locked(wait=False):
        store.postings.settle(thorough=True)
