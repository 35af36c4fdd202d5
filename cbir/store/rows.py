"""The catalogue's rows as Python values. Each is checked as it is read, since some go on into native code."""

import os
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cbir.core.records import FEATURE, Record
from cbir.media.files import Stat
from cbir.store.schema import CorruptDataError
from cbir.store.segment_files import SEGMENT_FILE

LARGEST_ID = 2**63 - 1
NO_FILE = Stat(0, 0)
_LONGEST_SIDE = 2**31


class Entry(NamedTuple):
    """An indexed picture."""

    id: int
    path: str
    stat: Stat
    digest: bytes
    size: tuple[int, int]


class NewPicture(NamedTuple):
    key: str
    """A file's path, or any other name."""
    record: Record
    digest: bytes = b""
    stat: Stat = NO_FILE
    id: int | None = None
    """By default, one that has never been used."""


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


def checked(row: Any, *types: Any) -> Any:
    """SQLite lets any column hold any type, so one flipped bit can turn a name into a number."""
    if not all(map(isinstance, row, types)):
        raise CorruptDataError("a value has the wrong type")
    return row


def read_path(stored: Any) -> str:
    if not isinstance(stored, bytes) or b"\0" in stored:
        raise CorruptDataError("a path cannot be read")
    return os.fsdecode(stored)


def read_entry(row: Any) -> Entry:
    id_, path, size, modified, digest, width, height, _, changed = checked(
        row, int, bytes, int, int, bytes, int, int, int, int
    )
    return Entry(id_, read_path(path), Stat(size, modified, changed), digest, _size(width, height))


def read_skip(row: Any) -> Skip:
    path, size, modified, reason, retry, changed = checked(row, bytes, int, int, str | None, int, int)
    return Skip(read_path(path), Stat(size, modified, changed), reason, retry)


def read_segment(row: Any) -> SegmentRow:
    segment = SegmentRow(*checked(row, str, int, int, int, int, str))
    if not SEGMENT_FILE.fullmatch(f"{segment.name}.npy"):
        raise CorruptDataError("a segment's name cannot be read")
    return segment


def read_record(row: Any, dimensions: Mapping[str, int]) -> tuple[int, Record]:
    id_, width, height, checksum, survived, vectors, blob = checked(row, int, int, int, int, bytes, bytes, bytes)
    is_whole = len(vectors) == sum(dimensions.values()) and len(blob) % FEATURE.itemsize == 0
    if not is_whole or checksum != zlib.crc32(blob, zlib.crc32(survived + vectors)):
        raise CorruptDataError(f"the features of picture {id_} are not as they were written")
    features = np.frombuffer(blob, FEATURE)
    ranks = np.flatnonzero(np.unpackbits(np.frombuffer(survived, np.uint8))) if survived else np.arange(len(features))
    descriptors, start = {}, 0
    for name, length in dimensions.items():
        descriptors[name] = np.frombuffer(vectors, np.int8, length, start)
        start += length
    return id_, Record(_size(width, height), features, ranks, descriptors)


def picture_row(id_: int, picture: NewPicture) -> dict[str, Any]:
    width, height = picture.record.size
    return {
        "id": id_,
        "path": os.fsencode(picture.key),
        **picture.stat._asdict(),
        "digest": picture.digest,
        "width": width,
        "height": height,
        "feature_count": len(picture.record.features),
    }


def record_row(id_: int, record: Record, dimensions: Mapping[str, int]) -> dict[str, Any]:
    survived = np.bincount(record.ranks).astype(bool)
    blobs = {
        "ranks": b"" if survived.all() else np.packbits(survived).tobytes(),
        "descriptors": b"".join(record.descriptors[name].tobytes() for name in dimensions),
        "features": record.features.tobytes(),
    }
    return {"picture_id": id_, "checksum": zlib.crc32(b"".join(blobs.values())), **blobs}


def skip_row(skip: Skip) -> dict[str, Any]:
    # A decoder's message may quote a file name that is not UTF-8.
    reason = skip.reason and skip.reason.encode(errors="replace").decode()
    return {"path": os.fsencode(skip.path), **skip.stat._asdict(), "reason": reason, "retry": skip.retry}


def _size(width: int, height: int) -> tuple[int, int]:
    if not (0 < width < _LONGEST_SIDE and 0 < height < _LONGEST_SIDE):
        raise CorruptDataError("a picture's size cannot be read")
    return width, height
