"""All that a search needs of an index, from one moment, while another process may be changing it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from cbir.core.records import Record
from cbir.describe.recipe import Recipe
from cbir.store.folder import Store
from cbir.store.recipes import require_recipe
from cbir.store.repair import repair_segments
from cbir.store.snapshot import Snapshot
from cbir.store.state import State


@dataclass(frozen=True, eq=False)
class View:
    store: Store
    generation: str
    state: State
    recipe: Recipe
    snapshot: Snapshot

    def records(self, slots: Sequence[int]) -> dict[int, Record]:
        """By slot. A picture that has since been removed is left out."""
        ids = self.snapshot.ids[list(slots)].tolist()
        found = self.store.catalogue.records_by_id(ids, self.state.encoding) if ids else {}
        return {slot: found[id_] for slot, id_ in zip(slots, ids, strict=True) if id_ in found}


class ViewCache:
    """Keeps a view until something is committed. Threads can share it."""

    def __init__(self, store: Store) -> None:
        self._store, self._refreshing = store, threading.Lock()
        self._view: View | None = None

    def current(self) -> View:
        store = self._store
        with store.database.reading():
            generation = store.catalogue.generation()
            with self._refreshing:
                last = self._view
                if last and last.generation == generation:
                    return last
                state = store.catalogue.state()
                if last and (last.state.settings, last.state.encoding) == (state.settings, state.encoding):
                    recipe = last.recipe
                else:
                    recipe = require_recipe(store)
                snapshot, is_damaged = store.postings.snapshot()
                view = self._view = View(store, generation, state, recipe, snapshot)
        if is_damaged:
            repair_segments(store)
        return view
