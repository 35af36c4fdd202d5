"""Which reader a file goes to, by its first bytes.

A reader takes a seekable stream and the file's name. It yields each page or frame as a PIL image, which need not be
loaded yet, and is valid only until the next is asked for.
"""

import importlib
import re
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import BinaryIO

from PIL import Image

from cbir.media.formats.pillow import not_a_picture
from cbir.media.limits import require_within_limit
from cbir.media.suffixes import RAW_SUFFIXES, suffix

# The first match wins. Each module has a `read`, and is imported only when a file needs it.
_READERS = {
    rb"II\*\0....CR|....ftypcrx|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM": "raw",
    rb"\xff\xd8\xff": "jpeg",
    rb"\x89PNG": "png",
    rb"II[*+]\0|MM\0[*+]": "tiff",
    rb"....ftyp": "heif",
    rb"\xff\x0a|\0\0\0\x0cJXL ": "jpeg_xl",
    rb"GIF8|BM|P[1-6fy]|RIFF....WEBP|\xff\x4f\xff\x51|\0\0\0\x0cjP  |8BPS": "pillow",
}
_HEADER_BYTES = 16


def read_frames(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    for frame in _reader(stream, name).read(stream, name):
        require_within_limit(*frame.size)
        yield frame


def read_pages(stream: BinaryIO, name: str) -> Iterator[Callable[[], Image.Image]] | None:
    """A function that decodes each page, or None unless the format has pages."""
    pages = getattr(_reader(stream, name), "pages", None)
    return pages(stream, name) if pages else None


def is_surely_a_picture(stream: BinaryIO) -> bool:
    """By its first bytes. HEIF's do not tell, as MP4 video has them too."""
    return _by_header(_header(stream)) not in (None, "heif")


def _reader(stream: BinaryIO, name: str) -> ModuleType:
    if not (header := _header(stream)):
        raise not_a_picture(name, "the file is empty")
    reader = _by_header(header) or ("raw" if suffix(name) in RAW_SUFFIXES else None)
    if reader is None:
        raise not_a_picture(name)
    return importlib.import_module(f"{__name__}.{reader}")


def _header(stream: BinaryIO) -> bytes:
    stream.seek(0)
    header = stream.read(_HEADER_BYTES)
    stream.seek(0)
    return header


def _by_header(header: bytes) -> str | None:
    return next((reader for start, reader in _READERS.items() if re.match(start, header, re.DOTALL)), None)
