"""Every statement on the catalogue. Each method is one transaction, or part of the one that its thread has open."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from cbir.core.records import Record
from cbir.media.files import Stat
from cbir.store import rows
from cbir.store.database import Database
from cbir.store.rows import Entry, NewPicture, SegmentRow, Skip, checked, read_path
from cbir.store.schema import assets, masked, pictures, records, segments, skipped
from cbir.store.state import Encoding, State, read_part, read_state, write_parts

RECIPE_ASSETS = "recipe"
"""The kind of the assets that belong to the stored features. Every other kind outlives a rebuild."""

_VARIABLES_A_STATEMENT = 10_000
_RECORDS_A_READ = 500  # a long read would hold up a writer

_ENTRIES_BY_ID = select(pictures).where(pictures.c.id.in_(bindparam("ids", expanding=True)))
_RECORDS = (
    select(*pictures.c["id", "width", "height"], *records.c["checksum", "ranks", "descriptors", "features"])
    .join(records, records.c.picture_id == pictures.c.id)
    .order_by(pictures.c.id)
)
_RECORDS_BY_ID = _RECORDS.where(pictures.c.id.in_(bindparam("ids", expanding=True)))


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
                _forget(connection, edits.forgotten)
                _move(connection, edits.moved)
                _put(connection, skipped, list(map(rows.skip_row, edits.skips)))
                self._add(connection, edits.added)

    def totals(self) -> tuple[int, int]:
        """How many pictures, and how many features."""
        with self._reading() as connection:
            count, features = connection.execute(select(func.count(), func.sum(pictures.c.feature_count))).one()
        return count, int(features or 0)

    def stats(self) -> dict[str, Stat]:
        """Each picture's stat by path: all that a rescan needs of the pictures that have not changed."""
        with self._reading() as connection:
            found = connection.execute(select(*pictures.c["path", "bytes", "modified", "changed"])).all()
            return {read_path(path): Stat(size, modified, changed) for path, size, modified, changed in found}

    def entries(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """In the order they were added."""
        statement = select(pictures).where(pictures.c.id > after).order_by(pictures.c.id).limit(limit)
        with self._reading() as connection:
            return list(map(rows.read_entry, connection.execute(statement).all()))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        with self._reading() as connection:
            found = (row for part in _parts(ids) for row in connection.execute(_ENTRIES_BY_ID, {"ids": part}))
            return {entry.id: entry for entry in map(rows.read_entry, found)}

    def entries_of_size(self, sizes: Iterable[int]) -> list[Entry]:
        statements = (select(pictures).where(pictures.c.bytes.in_(part)) for part in _parts(list(sizes)))
        with self._reading() as connection:
            return [rows.read_entry(row) for statement in statements for row in connection.execute(statement).all()]

    def feature_counts(self, after: int) -> list[tuple[int, int]]:
        """Id and feature count of each picture after this id."""
        statement = select(*pictures.c["id", "feature_count"]).where(pictures.c.id > after).order_by(pictures.c.id)
        with self._reading() as connection:
            return [tuple(checked(row, int, int)) for row in connection.execute(statement)]

    def records(self, after: int = 0, last: int = 2**62) -> Iterator[tuple[int, Record]]:
        """Id and record of each picture in this range of ids, in order. It reads a few at a time."""
        while True:
            statement = _RECORDS.where(pictures.c.id.between(after + 1, last)).limit(_RECORDS_A_READ)
            with self._reading() as connection:
                found = _records(connection.execute(statement).all(), self.encoding())
            yield from found.items()
            if len(found) < _RECORDS_A_READ:
                return
            after = max(found)

    def records_by_id(self, ids: Sequence[int], encoding: Encoding | None = None) -> dict[int, Record]:
        """None are found if the index has been rebuilt since it had the `encoding`."""
        with self._reading() as connection:
            current = self.encoding()
            if encoding and encoding != current:
                return {}
            found = (row for part in _parts(ids) for row in connection.execute(_RECORDS_BY_ID, {"ids": part}))
            return _records(found, current)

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

    def assets(self) -> list[Asset]:
        return self._assets()

    def asset_details(self, kind: str) -> dict[str, dict[str, Any]]:
        """The details of each asset of this kind, by name."""
        with self._reading() as connection:
            found = connection.execute(select(assets.c.name, assets.c.details).filter_by(kind=kind))
            return dict(sorted(tuple(checked(row, str, dict)) for row in found))

    def put_assets(self, new: Iterable[Asset]) -> None:
        with self._writing() as connection:
            _put(connection, assets, [asset._asdict() for asset in new])

    def delete_asset(self, kind: str, name: str) -> None:
        with self._writing() as connection:
            connection.execute(delete(assets).filter_by(kind=kind, name=name))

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
            _put(connection, segments, [segment._asdict()] if segment else [])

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
        _forget(connection, [picture.key for picture in new])
        unused, encoding = itertools.count(self.last_id() + 1), self.encoding()
        assert encoding, "the recipe is saved before any picture"
        dimensions = encoding.dimensions
        numbered = [(picture.id or next(unused), picture) for picture in new]
        # A segment stands for a whole range of ids, so none can be added within one.
        last_sealed = max((row.last_id for row in self.segments()), default=0)
        if min(id_ for id_, _ in numbered) <= last_sealed:
            self.drop_segments()
        _put(connection, pictures, [rows.picture_row(id_, picture) for id_, picture in numbered])
        _put(connection, records, [rows.record_row(id_, picture.record, dimensions) for id_, picture in numbered])


def _records(found: Iterable[Any], encoding: Encoding | None) -> dict[int, Record]:
    dimensions = encoding.dimensions if encoding else {}
    return dict(rows.read_record(row, dimensions) for row in found)


def _move(connection: Connection, moves: Sequence[tuple[int, str, Stat]]) -> None:
    if not moves:
        return
    change = update(pictures).where(pictures.c.id == bindparam("moved_id"))
    # Step aside first, as two files may have swapped names.
    connection.execute(change, [{"moved_id": id_, "path": b"\0%d" % id_} for id_, _, _ in moves])
    _forget(connection, [path for _, path, _ in moves])
    connection.execute(
        change, [{"moved_id": id_, "path": os.fsencode(path), **stat._asdict()} for id_, path, stat in moves]
    )


def _forget(connection: Connection, keys: Sequence[str]) -> None:
    for part in _parts(list(map(os.fsencode, keys))):
        ids = select(pictures.c.id).where(pictures.c.path.in_(part))
        in_a_segment = pictures.c.id <= select(func.max(segments.c.last_id)).scalar_subquery()
        connection.execute(insert(masked).from_select(["picture_id"], ids.where(in_a_segment)))
        connection.execute(delete(records).where(records.c.picture_id.in_(ids)))
        connection.execute(delete(pictures).where(pictures.c.path.in_(part)))
        connection.execute(delete(skipped).where(skipped.c.path.in_(part)))


def _put(connection: Connection, table: Table, new_rows: list[dict[str, Any]]) -> None:
    if new_rows:
        connection.execute(insert(table).prefix_with("OR REPLACE"), new_rows)


def _parts(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[i : i + _VARIABLES_A_STATEMENT] for i in range(0, len(values), _VARIABLES_A_STATEMENT))
