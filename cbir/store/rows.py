"""The catalogue's rows as Python values. Each is checked as it is read, since some go on into native code."""

import os
from typing import Any, NamedTuple

from cbir.core.records import Record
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


def split_key(key: str) -> tuple[bytes, bytes]:
    """Its folder and its name. Both separators count everywhere, so that an index can move between systems."""
    whole = os.fsencode(key)
    cut = max(whole.rfind(b"/"), whole.rfind(b"\\")) + 1
    return whole[:cut], whole[cut:]


def read_key(folder: Any, name: Any) -> str:
    return read_path(folder + name if isinstance(folder, bytes) and isinstance(name, bytes) else None)


def read_entry(row: Any) -> Entry:
    id_, folder, name, size, modified, changed, digest, width, height = checked(
        row, int, bytes, bytes, int, int, int, bytes, int, int
    )
    return Entry(id_, read_key(folder, name), Stat(size, modified, changed), digest, read_size(width, height))


def read_skip(row: Any) -> Skip:
    path, size, modified, reason, retry, changed = checked(row, bytes, int, int, str | None, int, int)
    return Skip(read_path(path), Stat(size, modified, changed), reason, retry)


def read_segment(row: Any) -> SegmentRow:
    segment = SegmentRow(*checked(row, str, int, int, int, int, str))
    if not SEGMENT_FILE.fullmatch(f"{segment.name}.npy"):
        raise CorruptDataError("a segment's name cannot be read")
    return segment


def picture_row(id_: int, picture: NewPicture) -> dict[str, Any]:
    """All but its key."""
    width, height = picture.record.size
    return {
        "id": id_,
        **picture.stat._asdict(),
        "digest": picture.digest,
        "width": width,
        "height": height,
        "feature_count": len(picture.record.features),
    }


def skip_row(skip: Skip) -> dict[str, Any]:
    # A decoder's message may quote a file name that is not UTF-8.
    reason = skip.reason and skip.reason.encode(errors="replace").decode()
    return {"path": os.fsencode(skip.path), **skip.stat._asdict(), "reason": reason, "retry": skip.retry}


def read_size(width: int, height: int) -> tuple[int, int]:
    if not (0 < width < _LONGEST_SIDE and 0 < height < _LONGEST_SIDE):
        raise CorruptDataError("a picture's size cannot be read")
    return width, height
