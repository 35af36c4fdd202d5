"""Adding, moving and forgetting pictures, within the caller's transaction. A file's parts all go together."""

import hashlib
import itertools
import json
import os
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, select, update

from cbir.core.metadata import Fact, facts_of
from cbir.core.places import WHOLE, Item
from cbir.media.files import Stat
from cbir.store import keys, rows
from cbir.store.record_tables import record_table
from cbir.store.rows import NO_FILE, NewPicture, Skip, checked
from cbir.store.schema import ITEM_FOLDER, facts, folders, items, masked, pictures, places, segments, skipped
from cbir.store.state import Totals, read_part, write_parts
from cbir.store.statements import among, in_parts, put_rows

_CHANGE = update(pictures).where(pictures.c.id == bindparam("changed_id"))
_PRESENT = select(pictures.c.id).where(among(pictures.c.id))
_PARTS = select(places.c.picture_id).where(among(places.c.head_id))
_METADATA = select(*items.c["picture_id", "checksum", "metadata"]).where(among(items.c.picture_id))
_DELETE_FACT = delete(facts).where(facts.c.hash == bindparam("hash"), facts.c.picture_id == bindparam("picture_id"))
_DELETE_SKIPS = delete(skipped).where(among(skipped.c.path))
_DELETE_PICTURES = delete(pictures).where(among(pictures.c.id))
_DELETE_PLACES = delete(places).where(among(places.c.head_id))
_DELETE_ITEMS = delete(items).where(among(items.c.picture_id))
_TOTALS = select(
    func.count() - func.count(places.c.whole_id),
    func.coalesce(func.sum(pictures.c.feature_count), 0),
    func.count().filter(pictures.c.folder_id == select(folders.c.id).filter_by(path=ITEM_FOLDER).scalar_subquery()),
).select_from(pictures.outerjoin(places, places.c.picture_id == pictures.c.id))
_TOTALS_OF = _TOTALS.where(among(pictures.c.id))
_NO_HEAD = {"folder_id": None, "name": None, **NO_FILE._asdict(), "digest": b"", "taken": None, "to_do": 0}


@dataclass
class Edits:
    """Changes to commit together. They are made in the order of these fields."""

    forgotten: Sequence[str | Item] = field(default_factory=list)
    """The keys of pictures and of skipped files."""
    moved: list[tuple[int, str, Stat]] = field(default_factory=list)
    """Ids with their new paths and stats."""
    skips: list[Skip] = field(default_factory=list)
    added: list[NewPicture] = field(default_factory=list)
    """Each takes the place of whatever was known by its key. A part whose id is in use keeps its stored record."""
    dated: list[tuple[int, int | None]] = field(default_factory=list)
    """Ids with the dates that were learnt for them."""
    to_do: list[tuple[int, int]] = field(default_factory=list)
    """Ids with what the next scan has to do."""


def apply_edits(connection: Connection, edits: Edits) -> None:
    _forget(connection, edits.forgotten)
    _move(connection, edits.moved)
    put_rows(connection, skipped, list(map(rows.skip_row, edits.skips)))
    _add(connection, edits.added)
    _change(connection, [{"changed_id": id_, "taken": taken, "to_do": 0} for id_, taken in edits.dated])
    _change(connection, [{"changed_id": id_, "to_do": task} for id_, task in edits.to_do])


def last_id(connection: Connection) -> int:
    """No id is used twice, even across a rebuild, so a stale one never names another picture."""
    row = connection.exec_driver_sql("SELECT seq FROM sqlite_sequence WHERE name = 'pictures'").first()
    highest = connection.scalar(select(func.max(pictures.c.id)))
    return max(checked(row, int)[0] if row else 0, highest or 0)


def counted_totals(connection: Connection) -> Totals:
    """From the rows themselves."""
    return Totals(*connection.execute(_TOTALS).one())


def drop_segments(connection: Connection) -> None:
    connection.execute(delete(segments))
    connection.execute(delete(masked))


def fact_hash(fact: Fact) -> int:
    return int.from_bytes(hashlib.blake2b(json.dumps(fact).encode(), digest_size=8).digest(), signed=True)


def _add(connection: Connection, new: Sequence[NewPicture]) -> None:
    if not new:
        return
    given = [part.id for picture in new for part in picture.parts if part.id]
    kept = {row.id for row in in_parts(connection, _PRESENT, given)}
    _forget(connection, [picture.key for picture in new], kept)
    unused, encoding = itertools.count(last_id(connection) + 1), read_part(connection, "encoding")
    assert encoding, "the recipe is saved before any picture"
    new = [p.with_parts(part._replace(id=part.id or next(unused)) for part in p.parts) for p in new]
    records = {part.id: part.record for picture in new for part in picture.parts if part.id and part.id not in kept}
    # A segment stands for a whole range of ids, so none can be added within one.
    if records and min(records) <= _last_sealed(connection):
        drop_segments(connection)
    heads = {
        picture.id: key | _head_columns(picture)
        for picture, key in zip(new, keys.key_columns(connection, [picture.key for picture in new]), strict=True)
    }
    shapes = {id_: dict(zip(("width", "height"), r.size, strict=True)) for id_, r in records.items()}
    put_rows(
        connection,
        pictures,
        [{"id": i, "feature_count": len(r.features)} | shapes[i] | heads.get(i, _NO_HEAD) for i, r in records.items()],
    )
    _change(connection, [{"changed_id": id_} | columns for id_, columns in heads.items() if id_ in kept])
    record_table(encoding).put(connection, records)
    put_rows(connection, places, [row for picture in new for row in _place_rows(picture)])
    put_rows(connection, items, [_item_row(picture) for picture in new if picture.metadata or picture.thumbnail])
    put_rows(connection, facts, [row for picture in new for row in _fact_rows(picture.id, picture.metadata)])
    _count(connection, [part.id for picture in new for part in picture.parts], 1)


def _count(connection: Connection, ids: Sequence[int | None], sign: int) -> None:
    """Add these pictures to the totals, or take them away."""
    columns = zip(read_part(connection, "totals"), *in_parts(connection, _TOTALS_OF, ids), strict=True)
    write_parts(connection, {"totals": [total + sign * sum(parts) for total, *parts in columns]})


def _head_columns(picture: NewPicture) -> dict[str, Any]:
    return {**picture.stat._asdict(), "digest": picture.digest, "taken": picture.taken, "to_do": picture.to_do}


def _place_rows(picture: NewPicture) -> Iterator[dict[str, Any]]:
    whole_id = picture.id
    for place, _, id_ in picture.parts:
        whole_id = whole_id if place.tile else id_
        if place != WHOLE:
            yield {
                "picture_id": id_,
                "head_id": picture.id,
                "page": place.page,
                "milliseconds": None if place.time is None else round(place.time * 1000),
                "whole_id": whole_id if place.tile else None,
                **dict(zip(("x1", "y1", "x2", "y2"), place.tile or [None] * 4, strict=True)),
            }


def _item_row(picture: NewPicture) -> dict[str, Any]:
    checksum = rows.metadata_checksum(picture.metadata)
    return {
        "picture_id": picture.id,
        "checksum": checksum,
        "metadata": picture.metadata,
        "thumbnail": picture.thumbnail,
    }


def _fact_rows(id_: int | None, metadata: str | None) -> list[dict[str, Any]]:
    return [{"hash": fact_hash(fact), "picture_id": id_} for fact in facts_of(metadata)]


def _move(connection: Connection, moves: Sequence[tuple[int, str, Stat]]) -> None:
    if not moves:
        return
    ids, paths, stats = zip(*moves, strict=True)
    left = keys.folders_of(connection, ids)
    # Step aside first, as two files may have swapped names.
    _change(connection, [{"changed_id": id_, "name": b"\0%d" % id_} for id_ in ids])
    _forget(connection, paths)
    moved = zip(ids, keys.key_columns(connection, paths), stats, strict=True)
    _change(connection, [{"changed_id": id_, **key, **stat._asdict()} for id_, key, stat in moved])
    keys.delete_if_empty(connection, left)


def _forget(connection: Connection, forgotten: Sequence[str | Item], kept: Container[int] = ()) -> None:
    """The `kept` ids lose only their places."""
    in_parts(connection, _DELETE_SKIPS, [os.fsencode(key) for key in forgotten if isinstance(key, str)])
    if not (heads := keys.ids_of(connection, forgotten)):
        return
    ids = sorted({*heads, *(row.picture_id for row in in_parts(connection, _PARTS, heads))})
    _count(connection, ids, -1)
    ids = [id_ for id_ in ids if id_ not in kept]
    last_sealed, left = _last_sealed(connection), keys.folders_of(connection, heads)
    put_rows(connection, masked, [{"picture_id": id_} for id_ in ids if id_ <= last_sealed])
    record_table(read_part(connection, "encoding")).delete(connection, ids)
    for id_, checksum, text in in_parts(connection, _METADATA, heads):
        if stale := _fact_rows(id_, rows.read_metadata(checksum, text)):
            connection.execute(_DELETE_FACT, stale)
    in_parts(connection, _DELETE_ITEMS, heads)
    in_parts(connection, _DELETE_PLACES, heads)
    in_parts(connection, _DELETE_PICTURES, ids)
    keys.delete_if_empty(connection, left)


def _change(connection: Connection, changes: list[dict[str, Any]]) -> None:
    if changes:
        connection.execute(_CHANGE, changes)


def _last_sealed(connection: Connection) -> int:
    found = connection.execute(select(func.coalesce(func.max(segments.c.last_id), 0))).one()
    return checked(found, int)[0]
