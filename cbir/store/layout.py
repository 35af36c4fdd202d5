"""Which records are tiles, pages or frames, and of what: all that a search needs in order to list each picture once."""

from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, func, select

from cbir.store.schema import places
from cbir.store.statements import integers

_ROWS = select(
    *places.c["picture_id", "head_id"], func.coalesce(places.c.whole_id, 0), func.coalesce(places.c.milliseconds, -1)
)
_FINGERPRINT = select(func.count(), func.total(places.c.picture_id), func.total(places.c.milliseconds))


@dataclass(frozen=True, eq=False)
class Layout:
    """Each array has a value for each slot of a snapshot."""

    head: np.ndarray
    """The id of the first picture of its file or item."""
    picture: np.ndarray
    """Its own id or, for a tile, that of the picture that it is cut from."""
    is_tile: np.ndarray
    time: np.ndarray
    """A frame's, in seconds; negative for any other."""

    def at(self, slots: np.ndarray) -> Layout:
        return Layout(self.head[slots], self.picture[slots], self.is_tile[slots], self.time[slots])


@dataclass(frozen=True, eq=False)
class Places:
    """The table as an array, which is read again only when it has changed."""

    rows: np.ndarray
    fingerprint: tuple[float, ...]

    @classmethod
    def read(cls, connection: Connection, last: Places | None) -> Places:
        fingerprint = tuple(connection.execute(_FINGERPRINT).one())
        return last if last and last.fingerprint == fingerprint else cls(integers(connection, _ROWS), fingerprint)

    def layout(self, ids: np.ndarray) -> Layout | None:
        """For a snapshot's ids, or None if all are plain pictures."""
        slots = np.searchsorted(ids, self.rows[:, 0]).clip(max=len(ids) - 1)
        if not len(ids) or not (is_there := ids[slots] == self.rows[:, 0]).any():
            return None
        slots, (own, heads, wholes, milliseconds) = slots[is_there], self.rows[is_there].T
        head, picture, time = ids.copy(), ids.copy(), np.full(len(ids), -1.0)
        head[slots], picture[slots], time[slots] = heads, np.where(wholes, wholes, own), milliseconds / 1000
        return Layout(head, picture, picture != ids, time)
