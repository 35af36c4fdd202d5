"""Every statement on the catalogue, within one transaction."""

import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, Table, bindparam, delete, func, insert, select, update

from cbir.core.records import FEATURE, Record
from cbir.store.schema import assets, masked, pictures, records, segments, skipped, state

RECIPE_ASSETS = "recipe"
"""The kind of the assets that belong to the stored features. Every other kind outlives a rebuild."""

_VARIABLES_A_STATEMENT = 10_000


class Stat(NamedTuple):
    """What tells, without reading it, that a file has not changed."""

    bytes: int
    modified: int


class Entry(NamedTuple):
    """An indexed picture."""

    id: int
    path: str
    stat: Stat
    digest: bytes
    size: tuple[int, int]


class NewPicture(NamedTuple):
    path: str
    stat: Stat
    digest: bytes
    record: Record


class Skip(NamedTuple):
    path: str
    stat: Stat
    reason: str | None
    """None for a file that never claimed to be a picture, such as a video."""
    retry: bool


class SegmentRow(NamedTuple):
    name: str
    last_id: int
    pictures: int
    features: int
    checksum: int
    stamp: str


_GET_STATE = select(state.c.value).where(state.c.key == bindparam("key"))
_ENTRIES_BY_ID = select(pictures).where(pictures.c.id.in_(bindparam("ids", expanding=True)))
_RECORDS = (
    select(pictures.c.id, pictures.c.width, pictures.c.height, *records.c["ranks", "appearance", "features"])
    .join(records, records.c.picture_id == pictures.c.id)
    .order_by(pictures.c.id)
)


class Catalogue:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def get(self, key: str, default: Any = None) -> Any:
        value = self.connection.scalar(_GET_STATE, {"key": key})
        return default if value is None else value

    def state(self) -> dict[str, Any]:
        return {key: value for key, value in self.connection.execute(select(state))}  # noqa: C416

    def set(self, **values: Any) -> None:
        self._put(state, [{"key": key, "value": value} for key, value in values.items()])

    def asset(self, kind: str, name: str = "") -> bytes | None:
        return self.connection.scalar(select(assets.c.data).filter_by(kind=kind, name=name))

    def asset_details(self, kind: str) -> dict[str, dict[str, Any]]:
        """The details of each asset of this kind, by name."""
        rows = self.connection.execute(select(assets.c.name, assets.c.details).filter_by(kind=kind))
        return dict(sorted(map(tuple, rows)))

    def all_assets(self) -> list[tuple[str, str, bytes, dict[str, Any]]]:
        """Each as the arguments of `put_asset`."""
        return list(map(tuple, self.connection.execute(select(*assets.c["kind", "name", "data", "details"]))))

    def put_asset(self, kind: str, name: str, data: bytes, details: Mapping[str, Any] | None = None) -> None:
        self._put(assets, [{"kind": kind, "name": name, "data": data, "details": details or {}}])

    def delete_asset(self, kind: str, name: str) -> None:
        self.connection.execute(delete(assets).filter_by(kind=kind, name=name))

    def totals(self) -> tuple[int, int]:
        """How many pictures, and how many features."""
        count, features = self.connection.execute(select(func.count(), func.sum(pictures.c.feature_count))).one()
        return count, features or 0

    def stats(self) -> dict[str, tuple[int, int]]:
        """Each picture's stat by path: all that a rescan needs of the pictures that have not changed."""
        rows = self.connection.execute(select(*pictures.c["path", "bytes", "modified"])).all()
        return {os.fsdecode(path): (size, modified) for path, size, modified in rows}

    def entries(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """In the order they were added."""
        statement = select(pictures).where(pictures.c.id > after).order_by(pictures.c.id).limit(limit)
        return list(map(_entry, self.connection.execute(statement).all()))

    def entries_by_id(self, ids: Sequence[int]) -> dict[int, Entry]:
        rows = (row for part in _parts(ids) for row in self.connection.execute(_ENTRIES_BY_ID, {"ids": part}))
        return {row[0]: _entry(row) for row in rows}

    def entries_of_size(self, sizes: Iterable[int]) -> list[Entry]:
        statements = (select(pictures).where(pictures.c.bytes.in_(part)) for part in _parts(list(sizes)))
        return [_entry(row) for statement in statements for row in self.connection.execute(statement).all()]

    def feature_counts(self, after: int) -> list[tuple[int, int]]:
        """Id and feature count of each picture after this id."""
        statement = select(*pictures.c["id", "feature_count"]).where(pictures.c.id > after).order_by(pictures.c.id)
        return list(map(tuple, self.connection.execute(statement)))

    def records(self, after: int = 0, last: int = 2**62) -> Iterator[tuple[int, Record]]:
        """Id and record of each picture in this range of ids, in order."""
        return map(_record, self.connection.execute(_RECORDS.where(pictures.c.id.between(after + 1, last))))

    def records_by_id(self, ids: Sequence[int]) -> dict[int, Record]:
        statements = (_RECORDS.where(pictures.c.id.in_(part)) for part in _parts(ids))
        return dict(_record(row) for statement in statements for row in self.connection.execute(statement))

    def last_id(self) -> int:
        """No id is used twice, even across a rebuild, so a stale one never names another picture."""
        used = self.connection.exec_driver_sql("SELECT seq FROM sqlite_sequence WHERE name = 'pictures'").scalar()
        return used or self.get("ids_after", 0)

    def add(self, new: Sequence[NewPicture]) -> None:
        """Add pictures, each in place of whatever was known at its path."""
        if not new:
            return
        self.forget([picture.path for picture in new])
        numbered = list(enumerate(new, start=self.last_id() + 1))
        self._put(pictures, [_picture_row(number, picture) for number, picture in numbered])
        self._put(records, [_record_row(number, picture.record) for number, picture in numbered])

    def move(self, moves: Sequence[tuple[int, str, Stat]]) -> None:
        """Give each of these ids a new path and stat, in place of whatever else was at that path."""
        if not moves:
            return
        change = update(pictures).where(pictures.c.id == bindparam("moved_id"))
        # Step aside first, as two files may have swapped names.
        self.connection.execute(change, [{"moved_id": id_, "path": b"\0%d" % id_} for id_, _, _ in moves])
        self.forget([path for _, path, _ in moves])
        self.connection.execute(
            change, [{"moved_id": id_, "path": os.fsencode(path), **stat._asdict()} for id_, path, stat in moves]
        )

    def forget(self, paths: Sequence[str]) -> None:
        """Drop the pictures and the skipped files at these paths."""
        for part in _parts(list(map(os.fsencode, paths))):
            ids = select(pictures.c.id).where(pictures.c.path.in_(part))
            in_a_segment = pictures.c.id <= select(func.max(segments.c.last_id)).scalar_subquery()
            self.connection.execute(insert(masked).from_select(["picture_id"], ids.where(in_a_segment)))
            self.connection.execute(delete(records).where(records.c.picture_id.in_(ids)))
            self.connection.execute(delete(pictures).where(pictures.c.path.in_(part)))
            self.connection.execute(delete(skipped).where(skipped.c.path.in_(part)))

    def skips(self) -> dict[str, Skip]:
        rows = self.connection.execute(select(skipped)).all()
        skips = (Skip(os.fsdecode(path), Stat(size, modified), *rest) for path, size, modified, *rest in rows)
        return {skip.path: skip for skip in skips}

    def put_skips(self, skips: Sequence[Skip]) -> None:
        self._put(
            skipped,
            [
                {"path": os.fsencode(s.path), **s.stat._asdict(), "reason": _text(s.reason), "retry": s.retry}
                for s in skips
            ],
        )

    def segments(self) -> list[SegmentRow]:
        return [SegmentRow(*row) for row in self.connection.execute(select(segments).order_by(segments.c.last_id))]

    def masked_ids(self) -> np.ndarray:
        return np.array(self.connection.scalars(select(masked.c.picture_id)).all(), np.int64)

    def replace_segments(self, after: int, last: int, segment: SegmentRow | None) -> None:
        """Let one fresh segment, or none, stand for this range of ids."""
        self.connection.execute(delete(segments).where(segments.c.last_id.between(after + 1, last)))
        self.connection.execute(delete(masked).where(masked.c.picture_id.between(after + 1, last)))
        self._put(segments, [segment._asdict()] if segment else [])

    def faults(self) -> list[str]:
        """What is wrong with the catalogue itself. It reads the whole file."""
        found = [line for line in self.connection.exec_driver_sql("PRAGMA integrity_check").scalars() if line != "ok"]
        rows = self.connection.execute(select(*records.c["checksum", "ranks", "appearance", "features"]))
        unsound = self.totals()[0] - sum(checksum == zlib.crc32(b"".join(blobs)) for checksum, *blobs in rows)
        return found + [f"the features of {unsound} pictures are not as they were written"] * bool(unsound)

    def _put(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if rows:
            self.connection.execute(insert(table).prefix_with("OR REPLACE"), rows)


def _parts(values: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (values[i : i + _VARIABLES_A_STATEMENT] for i in range(0, len(values), _VARIABLES_A_STATEMENT))


def _text(reason: str | None) -> str | None:
    """A decoder's message may quote a file name that is not UTF-8."""
    return reason and reason.encode(errors="replace").decode()


def _entry(row: Any) -> Entry:
    id_, path, size, modified, digest, width, height, _ = row
    return Entry(id_, os.fsdecode(path), Stat(size, modified), digest, (width, height))


def _picture_row(id_: int, picture: NewPicture) -> dict[str, Any]:
    width, height = picture.record.size
    return {
        "id": id_,
        "path": os.fsencode(picture.path),
        **picture.stat._asdict(),
        "digest": picture.digest,
        "width": width,
        "height": height,
        "feature_count": len(picture.record.features),
    }


def _record_row(id_: int, record: Record) -> dict[str, Any]:
    survived = np.bincount(record.ranks).astype(bool)
    blobs = {
        "ranks": b"" if survived.all() else np.packbits(survived).tobytes(),
        "appearance": record.appearance.tobytes(),
        "features": record.features.tobytes(),
    }
    return {"picture_id": id_, "checksum": zlib.crc32(b"".join(blobs.values())), **blobs}


def _record(row: Any) -> tuple[int, Record]:
    id_, width, height, survived, appearance, blob = row
    features = np.frombuffer(blob, FEATURE)
    ranks = np.flatnonzero(np.unpackbits(np.frombuffer(survived, np.uint8))) if survived else np.arange(len(features))
    return id_, Record((width, height), features, ranks, np.frombuffer(appearance, np.int8))
