"""Reading and changing the catalogue. Each method is one transaction, or part of the one that its thread has open."""

import collections
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import delete, func, select, text, update

from cbir.core.places import Item, Place
from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.store import keys, rows
from cbir.store.database import Database
from cbir.store.edits import Edits, apply_edits, drop_segments, last_id
from cbir.store.known_files import IS_FILE
from cbir.store.record_tables import record_table
from cbir.store.rows import LARGEST_ID, Entry, NewPicture, Part, SegmentRow, checked
from cbir.store.schema import (
    SIZE_INDEX,
    CorruptDataError,
    assets,
    folders,
    head_pictures,
    items,
    masked,
    pictures,
    places,
    segments,
)
from cbir.store.state import Encoding, State, Totals, read_part, read_state, write_parts
from cbir.store.statements import among, in_parts, integers, put_rows

RECIPE_ASSETS = "recipe"
"""The kind of the assets that belong to the stored features. They do not outlive a rebuild."""
UNFINISHED_ASSETS = "embeddings"
"""The kind that holds the work so far on adding a model. It too ends with the index that it was meant for."""

_RECORDS_A_READ = 128  # a long read would hold up a writer
_HEADS_A_READ = 64
_FINGERPRINT_PRIME = 1_000_003

# Outer joins, so that a picture whose folder is lost is reported as damage and does not just vanish.
_ENTRIES = (
    select(
        pictures.c.id,
        folders.c.path,
        *head_pictures.c["name", "bytes", "modified", "changed", "digest"],
        *pictures.c["width", "height"],
        head_pictures.c.taken,
        *places.c["page", "milliseconds"],
        *items.c["checksum", "metadata"],
    )
    .select_from(
        pictures.outerjoin(places, places.c.picture_id == pictures.c.id)
        .outerjoin(head_pictures, head_pictures.c.id == func.coalesce(places.c.head_id, pictures.c.id))
        .outerjoin(folders, folders.c.id == head_pictures.c.folder_id)
        .outerjoin(items, items.c.picture_id == head_pictures.c.id)
    )
    .where(places.c.whole_id.is_(None))
)
_ENTRIES_BY_ID = _ENTRIES.where(among(pictures.c.id))
_FILES = _ENTRIES.where(IS_FILE).order_by(pictures.c.id)
_PLACES = select(*places.c["head_id", "picture_id", "whole_id", "page", "milliseconds", "x1", "y1", "x2", "y2"])
_EXTRAS = (
    select(*pictures.c["id", "taken", "to_do"], *items.c["checksum", "metadata", "thumbnail"])
    .outerjoin(items, items.c.picture_id == pictures.c.id)
    .where(among(pictures.c.id))
)


class Asset(NamedTuple):
    kind: str
    name: str
    data: bytes
    details: Mapping[str, Any]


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
                apply_edits(connection, edits)

    def totals(self) -> Totals:
        with self._reading() as connection:
            return read_part(connection, "totals")

    def files(self, to_do: int | None = None) -> list[Entry]:
        """The first picture of each file, or of those for which the next scan has this to do."""
        statement = _FILES if to_do is None else _FILES.where(pictures.c.to_do == to_do, text("pictures.to_do != 0"))
        with self._reading() as connection:
            return list(map(rows.read_entry, connection.execute(statement).all()))

    def item(self, key: str) -> Entry | None:
        with self._reading():
            return next(iter(self.entries_by_id(self.ids_of([Item(key)])).values()), None)

    def ids_of(self, wanted: Iterable[str | Item]) -> list[int]:
        """The heads of those of these files and items that are indexed."""
        with self._reading() as connection:
            return keys.ids_of(connection, wanted)

    def ids_with_content(self, size: int, digest: bytes) -> list[int]:
        with self._reading() as connection:
            return list(connection.scalars(select(pictures.c.id).filter_by(bytes=size, digest=digest)))

    def thumbnail(self, id_: int) -> bytes | None:
        """That of an item's first picture, if one was kept."""
        with self._reading() as connection:
            found = connection.execute(select(items.c.thumbnail).filter_by(picture_id=id_)).first()
            return checked(found, bytes | None)[0] if found else None

    def entries(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """Every picture but the tiles, in the order they were added."""
        statement = _ENTRIES.where(pictures.c.id > after).order_by(pictures.c.id).limit(limit)
        with self._reading() as connection:
            return list(map(rows.read_entry, connection.execute(statement).all()))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        with self._reading() as connection:
            return {entry.id: entry for entry in map(rows.read_entry, in_parts(connection, _ENTRIES_BY_ID, ids))}

    def entries_of_size(self, sizes: Iterable[int]) -> list[Entry]:
        statement = _FILES.where(among(pictures.c.bytes))
        with self._reading() as connection:
            return list(map(rows.read_entry, in_parts(connection, statement, list(sizes))))

    def head_ids(self) -> list[int]:
        """One for each file and each item."""
        with self._reading() as connection:
            return sorted(
                integers(connection, select(pictures.c.id).where(pictures.c.name.is_not(None)))[:, 0].tolist()
            )

    def part_ids(self, heads: Sequence[int]) -> dict[int, dict[Place, int]]:
        """For each head that has parts, their ids by their places, in the order that `NewPicture.parts` has."""
        found: dict[int, dict[Place, int]] = collections.defaultdict(dict)
        with self._reading() as connection:
            for head, id_, _, *place in in_parts(connection, _PLACES.where(among(places.c.head_id)), heads):
                found[head][rows.read_place(*place)] = id_
        return {head: dict(sorted(own.items(), key=_reading_order)) for head, own in found.items()}

    def tiles(self, ids: Sequence[int]) -> dict[int, tuple[int, Place]]:
        """For those of the ids that are tiles: the id of the picture that each is cut from, and its place."""
        with self._reading() as connection:
            found = in_parts(connection, _PLACES.where(among(places.c.picture_id)), ids)
            return {id_: (whole, rows.read_place(*place)) for _, id_, whole, *place in found if whole}

    def stored(self, heads: Sequence[int]) -> Iterator[NewPicture]:
        """These files and items as they are stored, so that they can be stored elsewhere. It reads a few at a time."""
        for start in range(0, len(heads), _HEADS_A_READ):
            with self._reading() as connection:
                some = heads[start : start + _HEADS_A_READ]
                entries, parts = self.entries_by_id(some), self.part_ids(some)
                records = self.records_by_id(sorted({*some, *(i for own in parts.values() for i in own.values())}))
                found = [
                    _stored(entries[row.id], row, parts.get(row.id, {}), records)
                    for row in in_parts(connection, _EXTRAS, list(entries))
                ]
            yield from found

    def fingerprints(self, after: int, last: int = LARGEST_ID) -> np.ndarray:
        """For each record in this range of ids, in order: its id, its feature count, and a number from its date."""
        statement = select(*pictures.c["id", "feature_count"], pictures.c.modified % _FINGERPRINT_PRIME)
        with self._reading() as connection:
            found = integers(connection, statement.where(pictures.c.id.between(after + 1, last)))
        return found[np.argsort(found[:, 0], kind="stable")]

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

    def last_id(self) -> int:
        with self._reading() as connection:
            return last_id(connection)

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

    def backlog(self, after: int) -> tuple[int, int, int]:
        """How many records and features come after this id, and how many removed ones the segments hold."""
        statement = select(func.count(), func.total(pictures.c.feature_count)).where(pictures.c.id > after)
        with self._reading() as connection:
            count, features = connection.execute(statement).one()
            return count, int(features), connection.scalar(select(func.count()).select_from(masked)) or 0

    def masked_ids(self) -> np.ndarray:
        with self._reading() as connection:
            return integers(connection, select(masked.c.picture_id))[:, 0]

    def replace_segments(self, after: int, last: int, segment: SegmentRow | None) -> None:
        """Let one fresh segment, or none, stand for this range of ids."""
        with self._writing() as connection:
            connection.execute(delete(segments).where(segments.c.last_id.between(after + 1, last)))
            connection.execute(delete(masked).where(masked.c.picture_id.between(after + 1, last)))
            put_rows(connection, segments, [segment._asdict()] if segment else [])

    def restamp(self, name: str, stamp: str) -> None:
        with self._writing() as connection:
            connection.execute(update(segments).filter_by(name=name).values(stamp=stamp))

    def index_sizes(self) -> None:
        with self._writing() as connection:
            connection.exec_driver_sql(SIZE_INDEX)

    def drop_segments(self) -> None:
        with self._writing() as connection:
            drop_segments(connection)

    def _assets(self, *conditions: Any) -> list[Asset]:
        statement = select(*assets.c["kind", "name", "data", "details"]).where(*conditions)
        with self._reading() as connection:
            return [Asset(*checked(row, str, str, bytes, dict)) for row in connection.execute(statement)]


def _reading_order(part: tuple[Place, int]) -> tuple[float, ...]:
    place, id_ = part
    return place.page or 0, place.time or 0, place.tile is not None, id_


def _stored(entry: Entry, extras: Any, parts: Mapping[Place, int], records: Mapping[int, Record]) -> NewPicture:
    _, taken, to_do, checksum, metadata, thumbnail = extras
    ids = {Place(entry.page, entry.time): entry.id, **parts}
    if not all(id_ in records for id_ in ids.values()):
        raise CorruptDataError(f"picture {entry.id} has lost its features")
    whole = NewPicture(
        Item(entry.key) if entry.key else entry.path,
        records[entry.id],
        entry.digest,
        entry.stat,
        taken=taken,
        metadata=rows.read_metadata(checksum, metadata),
        thumbnail=thumbnail,
        to_do=to_do,
    )
    return whole.with_parts(Part(place, records[id_], id_) for place, id_ in ids.items())
