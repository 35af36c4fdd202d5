"""The catalogue's rows as Python values. Each is checked as it is read, since some go on into native code."""

import json
import os
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from cbir.core.dates import clock_time
from cbir.core.places import WHOLE, Excerpt, Item, Place, source_of
from cbir.core.records import Record
from cbir.media.files import Stat
from cbir.store.schema import ITEM_FOLDER, CorruptDataError
from cbir.store.segment_files import SEGMENT_FILE

LARGEST_ID = 2**63 - 1
NO_FILE = Stat(0, 0)
_LONGEST_SIDE = 2**31
_MAYBE_INT = int | None


class Entry(NamedTuple):
    """An indexed picture: a file, one of its pages or frames, or an item."""

    id: int
    path: str
    """Empty for an item."""
    stat: Stat
    digest: bytes
    size: tuple[int, int]
    key: str | None = None
    metadata: dict[str, Any] | None = None
    taken: str | None = None
    """As ISO 8601, if the camera recorded it."""
    page: int | None = None
    time: float | None = None

    @property
    def source(self) -> str | Excerpt | None:
        """Where its pixels are. An item's are not kept."""
        return source_of(self.path, self.page, self.time)


class Part(NamedTuple):
    """A page, a frame or a tile. A tile follows the picture that it is cut from."""

    place: Place
    record: Record
    id: int | None = None


class NewPicture(NamedTuple):
    """All that is stored of one file or item. `record`, `id` and `place` are those of its first picture, its head."""

    key: str | Item
    record: Record
    digest: bytes = b""
    stat: Stat = NO_FILE
    id: int | None = None
    """By default, one that has never been used."""
    taken: int | None = None
    place: Place = WHOLE
    others: tuple[Part, ...] = ()
    metadata: str | None = None
    """As JSON."""
    thumbnail: bytes | None = None
    to_do: int = 0

    @property
    def parts(self) -> list[Part]:
        return [Part(self.place, self.record, self.id), *self.others]

    def with_parts(self, parts: Iterable[Part]) -> NewPicture:
        head, *others = parts
        return self._replace(place=head.place, record=head.record, id=head.id, others=tuple(others))

    def with_records(self, change: Callable[[Part], Record]) -> NewPicture:
        return self.with_parts(part._replace(record=change(part)) for part in self.parts)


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
    if not all(map(isinstance, row, types, strict=False)):
        raise CorruptDataError("a value has the wrong type")
    return row


def read_path(stored: Any) -> str:
    if not isinstance(stored, bytes) or b"\0" in stored:
        raise CorruptDataError("a path cannot be read")
    return os.fsdecode(stored)


def split_key(key: str | Item) -> tuple[bytes, bytes]:
    """Its folder and its name. Both separators count everywhere, so that an index can move between systems."""
    if isinstance(key, Item):
        return ITEM_FOLDER, key.key.encode()
    whole = os.fsencode(key)
    cut = max(whole.rfind(b"/"), whole.rfind(b"\\")) + 1
    return whole[:cut], whole[cut:]


def read_key(folder: Any, name: Any) -> str:
    return read_path(folder + name if isinstance(folder, bytes) and isinstance(name, bytes) else None)


def read_entry(row: Any) -> Entry:
    id_, folder, name, size, modified, changed, digest, width, height, taken, page, milliseconds, *item = checked(
        row, int, bytes, bytes, int, int, int, bytes, int, int, _MAYBE_INT, _MAYBE_INT, _MAYBE_INT
    )
    try:
        key = name.decode() if folder == ITEM_FOLDER else None
        date = None if taken is None else clock_time(taken).isoformat()
    except ValueError, OverflowError:
        raise CorruptDataError("a key or a date cannot be read") from None
    return Entry(
        id_,
        "" if key else read_key(folder, name),
        Stat(size, modified, changed),
        digest,
        read_size(width, height),
        key,
        json.loads(text) if (text := read_metadata(*item)) else None,
        date,
        *read_place(page, milliseconds)[:2],
    )


def read_metadata(checksum: Any, text: Any) -> str | None:
    if checksum is not None and not (isinstance(text, str | None) and checksum == metadata_checksum(text)):
        raise CorruptDataError("an item's metadata is not as it was written")
    return text


def metadata_checksum(text: str | None) -> int:
    return zlib.crc32((text or "").encode())


def read_place(page: Any, milliseconds: Any, *edges: Any) -> Place:
    checked((page, milliseconds, *edges), *[_MAYBE_INT] * 6)
    tile = (edges[0], edges[1], edges[2], edges[3]) if edges and None not in edges else None
    return Place(page, None if milliseconds is None else milliseconds / 1000, tile)


def read_skip(row: Any) -> Skip:
    path, size, modified, reason, retry, changed = checked(row, bytes, int, int, str | None, int, int)
    return Skip(read_path(path), Stat(size, modified, changed), reason, retry)


def read_segment(row: Any) -> SegmentRow:
    segment = SegmentRow(*checked(row, str, int, int, int, int, str))
    if not SEGMENT_FILE.fullmatch(f"{segment.name}.npy"):
        raise CorruptDataError("a segment's name cannot be read")
    return segment


def skip_row(skip: Skip) -> dict[str, Any]:
    # A decoder's message may quote a file name that is not UTF-8.
    reason = skip.reason and skip.reason.encode(errors="replace").decode()
    return {"path": os.fsencode(skip.path), **skip.stat._asdict(), "reason": reason, "retry": skip.retry}


def read_size(width: int, height: int) -> tuple[int, int]:
    if not (0 < width < _LONGEST_SIDE and 0 < height < _LONGEST_SIDE):
        raise CorruptDataError("a picture's size cannot be read")
    return width, height
