"""Where the records lie: a row for each in the standard form, and several to a block in the compact one."""

import collections
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sqlalchemy import Connection, delete, select

from cbir.core.compact import Levels, pack_record, unpack_record
from cbir.core.records import FEATURE, Record, pack_ranks, unpack_ranks
from cbir.store.rows import checked, read_size
from cbir.store.schema import CorruptDataError, blocks, pictures, records
from cbir.store.state import Encoding
from cbir.store.statements import among, in_parts, put_rows

_IDS_A_BLOCK = 16
_BLOCK_ENTRY = struct.Struct("<BI")  # before each packed record: its id's place in the block, and its length

_SHAPES = (
    select(*pictures.c["id", "width", "height", "feature_count"]).where(among(pictures.c.id)).order_by(pictures.c.id)
)
_ROWS = _SHAPES.add_columns(*records.c["checksum", "ranks", "descriptors", "features"]).join(
    records, records.c.picture_id == pictures.c.id
)
_BLOCKS = select(blocks).where(among(blocks.c.number))


@dataclass(frozen=True)
class RecordRows:
    dimensions: Mapping[str, int]

    def get(self, connection: Connection, ids: Sequence[int]) -> dict[int, Record]:
        return dict(map(self._record, in_parts(connection, _ROWS, ids)))

    def put(self, connection: Connection, new: Mapping[int, Record]) -> None:
        put_rows(connection, records, [self._row(id_, record) for id_, record in new.items()])

    def delete(self, connection: Connection, ids: Sequence[int]) -> None:
        in_parts(connection, delete(records).where(among(records.c.picture_id)), ids)

    def _record(self, row: Any) -> tuple[int, Record]:
        id_, width, height, _, checksum, ranks, vectors, blob = checked(
            row, int, int, int, int, int, bytes, bytes, bytes
        )
        is_whole = len(vectors) == sum(self.dimensions.values()) and len(blob) % FEATURE.itemsize == 0
        if not is_whole or checksum != zlib.crc32(blob, zlib.crc32(ranks + vectors)):
            raise _altered(id_)
        features, descriptors, start = np.frombuffer(blob, FEATURE), {}, 0
        for name, length in self.dimensions.items():
            descriptors[name] = np.frombuffer(vectors, np.int8, length, start)
            start += length
        return id_, Record(read_size(width, height), features, unpack_ranks(ranks, len(features)), descriptors)

    def _row(self, id_: int, record: Record) -> dict[str, Any]:
        blobs = {
            "ranks": pack_ranks(record.ranks),
            "descriptors": b"".join(record.descriptors[name].tobytes() for name in self.dimensions),
            "features": record.features.tobytes(),
        }
        return {"picture_id": id_, "checksum": zlib.crc32(b"".join(blobs.values())), **blobs}


@dataclass(frozen=True)
class RecordBlocks:
    levels: Levels

    def get(self, connection: Connection, ids: Sequence[int]) -> dict[int, Record]:
        packed, found = _read_blocks(connection, ids), {}
        for row in in_parts(connection, _SHAPES, ids):
            id_, width, height, count = checked(row, int, int, int, int)
            try:
                found[id_] = unpack_record(packed[id_], read_size(width, height), count, self.levels)
            except KeyError, ValueError:
                raise _altered(id_) from None
        return found

    def put(self, connection: Connection, new: Mapping[int, Record]) -> None:
        packed = {id_: pack_record(record, self.levels) for id_, record in new.items()}
        _write_blocks(connection, _read_blocks(connection, new) | packed)

    def delete(self, connection: Connection, ids: Sequence[int]) -> None:
        packed, gone = _read_blocks(connection, ids), set(ids)
        in_parts(connection, delete(blocks).where(among(blocks.c.number)), _block_numbers(ids))
        _write_blocks(connection, {id_: data for id_, data in packed.items() if id_ not in gone})


def record_table(encoding: Encoding | None) -> RecordRows | RecordBlocks:
    if encoding and encoding.is_compact:
        return RecordBlocks(encoding.levels)
    return RecordRows(encoding.dimensions if encoding else {})


def _block_numbers(ids: Iterable[int]) -> list[int]:
    return sorted({id_ // _IDS_A_BLOCK for id_ in ids})


def _read_blocks(connection: Connection, ids: Iterable[int]) -> dict[int, bytes]:
    """The packed records of these ids, and of all that share their blocks."""
    packed = {}
    for row in in_parts(connection, _BLOCKS, _block_numbers(ids)):
        number, checksum, data = checked(row, int, int, bytes)
        if checksum != zlib.crc32(data, number):
            raise _altered(number * _IDS_A_BLOCK)
        end = 0
        while end < len(data):
            place, length = _BLOCK_ENTRY.unpack_from(data, end)
            end += _BLOCK_ENTRY.size + length
            packed[number * _IDS_A_BLOCK + place] = data[end - length : end]
    return packed


def _write_blocks(connection: Connection, packed: Mapping[int, bytes]) -> None:
    parts: dict[int, list[bytes]] = collections.defaultdict(list)
    for id_, data in sorted(packed.items()):
        parts[id_ // _IDS_A_BLOCK] += [_BLOCK_ENTRY.pack(id_ % _IDS_A_BLOCK, len(data)), data]
    joined = {number: b"".join(own) for number, own in parts.items()}
    put_rows(connection, blocks, [{"number": n, "checksum": zlib.crc32(d, n), "data": d} for n, d in joined.items()])


def _altered(id_: int) -> CorruptDataError:
    return CorruptDataError(f"the features of picture {id_} are not as they were written")
