"""All that a search needs of an index, from one moment, while another process may be changing it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cbir.core.filters import Filter
from cbir.core.records import Record
from cbir.describe.recipe import Recipe
from cbir.store.filtering import passing_heads, read_dates
from cbir.store.folder import Store
from cbir.store.layout import Layout, Places
from cbir.store.recipes import require_recipe
from cbir.store.repair import repair_segments
from cbir.store.segment import Segment
from cbir.store.snapshot import Snapshot, is_among
from cbir.store.state import State

_KEPT_FILTERS, _FEW_PICTURES = 8, 400


@dataclass(frozen=True, eq=False)
class View:
    store: Store
    generation: str
    state: State
    recipe: Recipe
    snapshot: Snapshot
    places: Places
    _filtered: dict[Filter, View] = field(default_factory=dict, init=False)

    @cached_property
    def layout(self) -> Layout | None:
        return self.places.layout(self.snapshot.ids)

    @property
    def is_picture(self) -> np.ndarray:
        """Whether each slot is live, and no tile."""
        return self.snapshot.live & ~self.layout.is_tile if self.layout else self.snapshot.live

    def filtered(self, wanted: Filter) -> View:
        """The view of only the pictures that pass. The last few are kept, as a page or a service asks again."""
        if wanted == Filter():
            return self
        if (view := self._filtered.get(wanted)) is None:
            if len(self._filtered) >= _KEPT_FILTERS:
                self._filtered.clear()
            view = self._filtered[wanted] = replace(self, snapshot=self._passing(wanted))
        return view

    def slots_of(self, heads: np.ndarray | Sequence[int]) -> np.ndarray:
        """Whether each slot is a part of one of these files or items."""
        return np.isin(self.layout.head, heads) if self.layout else is_among(self.snapshot.ids, heads)

    @cached_property
    def _dates(self) -> np.ndarray:
        with self.store.database.reading() as connection:
            return read_dates(connection)

    def _passing(self, wanted: Filter) -> Snapshot:
        dates = self._dates if wanted.has_dates else None
        with self.store.database.reading() as connection:
            chosen = self.slots_of(passing_heads(connection, wanted, sorted(self.state.scope.roots), dates))
        snapshot = self.snapshot.only(chosen)
        if not snapshot.is_large or snapshot.live_count > _FEW_PICTURES:
            return snapshot
        # Indexing a few pictures afresh is quicker than searching the long lists of all the others, and exact.
        assert self.state.encoding
        records = self.store.catalogue.records_by_id(snapshot.ids[snapshot.live].tolist(), self.state.encoding)
        return Snapshot([Segment.build(records.items(), snapshot.words, self.state.encoding.dimensions)])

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
        with store.database.reading() as connection:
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
                places = Places.read(connection, last.places if last else None)
                view = self._view = View(store, generation, state, recipe, snapshot, places)
        if is_damaged:
            repair_segments(store)
        return view
