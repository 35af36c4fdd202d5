"""Every statement on the catalogue. Each method is one transaction, or part of the one that its thread has open."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, bindparam, delete, func, select, update

from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.media.files import Stat
from cbir.store import keys, rows
from cbir.store.database import Database
from cbir.store.record_tables import record_table
from cbir.store.rows import LARGEST_ID, Entry, NewPicture, SegmentRow, Skip, checked
from cbir.store.schema import assets, folders, masked, pictures, segments, skipped
from cbir.store.state import Encoding, State, read_part, read_state, write_parts
from cbir.store.statements import among, in_parts, put_rows

RECIPE_ASSETS = "recipe"
"""The kind of the assets that belong to the stored features. They do not outlive a rebuild."""
UNFINISHED_ASSETS = "embeddings"
"""The kind that holds the work so far on adding a model. It too ends with the index that it was meant for."""

_RECORDS_A_READ = 128  # a long read would hold up a writer

# An outer join, so that a picture whose folder is lost is reported as damage and does not just vanish.
_KEYED = pictures.outerjoin(folders, pictures.c.folder_id == folders.c.id)
_KEY_AND_STAT = folders.c.path, *pictures.c["name", "bytes", "modified", "changed"]
_ENTRIES = select(pictures.c.id, *_KEY_AND_STAT, *pictures.c["digest", "width", "height"]).select_from(_KEYED)
_ENTRIES_BY_ID = _ENTRIES.where(among(pictures.c.id))


class Asset(NamedTuple):
    kind: str
    name: str
    data: bytes
    details: Mapping[str, Any]


@dataclass
class Edits:
    """Changes to commit together. They are made in the order of these fields."""

    forgotten: list[str] = field(default_factory=list)
    """The keys of pictures and of skipped files."""
    moved: list[tuple[int, str, Stat]] = field(default_factory=list)
    """Ids with their new paths and stats."""
    skips: list[Skip] = field(default_factory=list)
    added: list[NewPicture] = field(default_factory=list)
    """Each takes the place of whatever was known by its key."""


class Catalogue:
    def __init__(self, database: Database) -> None:
        self._reading, self._writing = database.reading, database.writing

    def state(self) -> State:
        with self._reading() as connection:
            return read_state(connection)

    def settings(self) -> Settings:
        with self._reading() as connection:
            return read_part(connection, "settings")

    def encoding(self) -> Encoding | None:
        with self._reading() as connection:
            return read_part(connection, "encoding")

    def generation(self) -> str:
        """A token that changes with every commit."""
        with self._reading() as connection:
            return read_part(connection, "generation")

    def commit(self, edits: Edits | None = None, **state: Any) -> None:
        """Make these edits, and give these fields of the State new values."""
        with self._writing() as connection:
            write_parts(connection, state)
            if edits:
                self._forget(connection, edits.forgotten)
                self._move(connection, edits.moved)
                put_rows(connection, skipped, list(map(rows.skip_row, edits.skips)))
                self._add(connection, edits.added)

    def totals(self) -> tuple[int, int]:
        """How many pictures, and how many features."""
        with self._reading() as connection:
            count, features = connection.execute(select(func.count(), func.sum(pictures.c.feature_count))).one()
        return count, int(features or 0)

    def stats(self) -> dict[str, Stat]:
        """Each picture's stat by path: all that a rescan needs of the pictures that have not changed."""
        with self._reading() as connection:
            found = connection.execute(select(*_KEY_AND_STAT).select_from(_KEYED)).all()
            return {
                rows.read_key(folder, name): Stat(size, modified, changed)
                for folder, name, size, modified, changed in found
            }

    def entries(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """In the order they were added."""
        statement = _ENTRIES.where(pictures.c.id > after).order_by(pictures.c.id).limit(limit)
        with self._reading() as connection:
            return list(map(rows.read_entry, connection.execute(statement).all()))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        with self._reading() as connection:
            return {entry.id: entry for entry in map(rows.read_entry, in_parts(connection, _ENTRIES_BY_ID, ids))}

    def entries_of_size(self, sizes: Iterable[int]) -> list[Entry]:
        statement = _ENTRIES.where(among(pictures.c.bytes))
        with self._reading() as connection:
            return list(map(rows.read_entry, in_parts(connection, statement, list(sizes))))

    def feature_counts(self, after: int = 0, last: int = LARGEST_ID) -> list[tuple[int, int]]:
        """Id and feature count of each picture in this range of ids."""
        statement = (
            select(*pictures.c["id", "feature_count"])
            .where(pictures.c.id.between(after + 1, last))
            .order_by(pictures.c.id)
        )
        with self._reading() as connection:
            return [tuple(checked(row, int, int)) for row in connection.execute(statement)]

    def records(self, after: int = 0, last: int = LARGEST_ID) -> Iterator[tuple[int, Record]]:
        """Id and record of each picture in this range of ids, in order. It reads a few at a time."""
        while True:
            statement = select(pictures.c.id).where(pictures.c.id.between(after + 1, last)).order_by(pictures.c.id)
            with self._reading() as connection:
                ids = connection.scalars(statement.limit(_RECORDS_A_READ)).all()
                found = self.records_by_id(ids)
            yield from found.items()
            if len(ids) < _RECORDS_A_READ:
                return
            after = ids[-1]

    def records_by_id(self, ids: Sequence[int], encoding: Encoding | None = None) -> dict[int, Record]:
        """None are found if the index has been rebuilt since it had the `encoding`."""
        with self._reading() as connection:
            current = self.encoding()
            if encoding and encoding != current:
                return {}
            return record_table(current).get(connection, ids)

    def skips(self) -> dict[str, Skip]:
        with self._reading() as connection:
            return {skip.path: skip for skip in map(rows.read_skip, connection.execute(select(skipped)).all())}

    def last_id(self) -> int:
        """No id is used twice, even across a rebuild, so a stale one never names another picture."""
        with self._reading() as connection:
            row = connection.exec_driver_sql("SELECT seq FROM sqlite_sequence WHERE name = 'pictures'").first()
            highest = connection.scalar(select(func.max(pictures.c.id)))
            return max(checked(row, int)[0] if row else 0, highest or 0)

    def reserve_ids(self, last: int) -> None:
        """Let the ids of a catalogue that has never held a picture start after this one."""
        with self._writing() as connection:
            connection.exec_driver_sql("INSERT INTO sqlite_sequence VALUES ('pictures', ?)", (last,))

    def asset(self, kind: str, name: str) -> Asset | None:
        return next(iter(self._assets(assets.c.kind == kind, assets.c.name == name)), None)

    def assets(self, kind: str | None = None) -> list[Asset]:
        """Those of one kind or, by default, all but unfinished work."""
        return self._assets(assets.c.kind == kind if kind else assets.c.kind != UNFINISHED_ASSETS)

    def asset_details(self, kind: str) -> dict[str, dict[str, Any]]:
        """The details of each asset of this kind, by name."""
        with self._reading() as connection:
            found = connection.execute(select(assets.c.name, assets.c.details).filter_by(kind=kind))
            return dict(sorted(tuple(checked(row, str, dict)) for row in found))

    def put_assets(self, new: Iterable[Asset]) -> None:
        with self._writing() as connection:
            put_rows(connection, assets, [asset._asdict() for asset in new])

    def delete_asset(self, kind: str, name: str) -> None:
        with self._writing() as connection:
            connection.execute(delete(assets).filter_by(kind=kind, name=name))

    def delete_assets(self, kind: str) -> None:
        with self._writing() as connection:
            connection.execute(delete(assets).filter_by(kind=kind))

    def segments(self) -> list[SegmentRow]:
        with self._reading() as connection:
            return list(map(rows.read_segment, connection.execute(select(segments).order_by(segments.c.last_id))))

    def masked_ids(self) -> np.ndarray:
        with self._reading() as connection:
            return np.array(connection.scalars(select(masked.c.picture_id)).all(), np.int64)

    def replace_segments(self, after: int, last: int, segment: SegmentRow | None) -> None:
        """Let one fresh segment, or none, stand for this range of ids."""
        with self._writing() as connection:
            connection.execute(delete(segments).where(segments.c.last_id.between(after + 1, last)))
            connection.execute(delete(masked).where(masked.c.picture_id.between(after + 1, last)))
            put_rows(connection, segments, [segment._asdict()] if segment else [])

    def drop_segments(self) -> None:
        with self._writing() as connection:
            connection.execute(delete(segments))
            connection.execute(delete(masked))

    def _assets(self, *conditions: Any) -> list[Asset]:
        statement = select(*assets.c["kind", "name", "data", "details"]).where(*conditions)
        with self._reading() as connection:
            return [Asset(*checked(row, str, str, bytes, dict)) for row in connection.execute(statement)]

    def _add(self, connection: Connection, new: Sequence[NewPicture]) -> None:
        if not new:
            return
        self._forget(connection, [picture.key for picture in new])
        unused, encoding = itertools.count(self.last_id() + 1), self.encoding()
        assert encoding, "the recipe is saved before any picture"
        numbered = [(picture.id or next(unused), picture) for picture in new]
        # A segment stands for a whole range of ids, so none can be added within one.
        if min(id_ for id_, _ in numbered) <= self._last_sealed():
            self.drop_segments()
        keyed = zip(numbered, keys.key_columns(connection, [picture.key for picture in new]), strict=True)
        put_rows(connection, pictures, [rows.picture_row(id_, picture) | key for (id_, picture), key in keyed])
        record_table(encoding).put(connection, {id_: picture.record for id_, picture in numbered})

    def _move(self, connection: Connection, moves: Sequence[tuple[int, str, Stat]]) -> None:
        if not moves:
            return
        ids, paths, stats = zip(*moves, strict=True)
        change, left = update(pictures).where(pictures.c.id == bindparam("moved_id")), keys.folders_of(connection, ids)
        # Step aside first, as two files may have swapped names.
        connection.execute(change, [{"moved_id": id_, "name": b"\0%d" % id_} for id_ in ids])
        self._forget(connection, paths)
        moved = zip(ids, keys.key_columns(connection, paths), stats, strict=True)
        connection.execute(change, [{"moved_id": id_, **key, **stat._asdict()} for id_, key, stat in moved])
        keys.delete_if_empty(connection, left)

    def _forget(self, connection: Connection, forgotten: Sequence[str]) -> None:
        in_parts(connection, delete(skipped).where(among(skipped.c.path)), list(map(os.fsencode, forgotten)))
        if not (ids := keys.ids_of(connection, forgotten)):
            return
        last_sealed, left = self._last_sealed(), keys.folders_of(connection, ids)
        put_rows(connection, masked, [{"picture_id": id_} for id_ in ids if id_ <= last_sealed])
        record_table(self.encoding()).delete(connection, ids)
        in_parts(connection, delete(pictures).where(among(pictures.c.id)), ids)
        keys.delete_if_empty(connection, left)

    def _last_sealed(self) -> int:
        return max((row.last_id for row in self.segments()), default=0)
