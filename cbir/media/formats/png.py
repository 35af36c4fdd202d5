"""PNG, animated or not."""

import io
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image
from PIL.PngImagePlugin import MAX_TEXT_CHUNK, PngImageFile

from cbir.media.formats.pillow import frames_of, open_as, with_deep_colour

_SIGNATURE_BYTES, _CHUNK_FRAME_BYTES = 8, 12
_DEPTH_AT = 24
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_MOST_FIELD_BYTES = 256


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    data = stream.read()
    stream = io.BytesIO(_without_long_text(data))
    image = open_as(PngImageFile, stream, name)
    if data[_DEPTH_AT] == 16 and image.mode in ("RGB", "RGBA") and not image.is_animated:
        yield with_deep_colour(image, stream)
    else:
        yield from frames_of(image)


def _without_long_text(data: bytes) -> bytes:
    """Pillow refuses a whole file for a text that inflates past its limit, as an editor's history can."""
    kept, start = [data[:_SIGNATURE_BYTES]], _SIGNATURE_BYTES
    while start < len(data):
        length, kind = int.from_bytes(data[start : start + 4]), data[start + 4 : start + 8]
        end = start + length + _CHUNK_FRAME_BYTES
        if not kind.isalpha():  # damage, or something appended: either is for Pillow to judge
            end = len(data)
        if kind not in _TEXT_CHUNKS or not _is_too_long(data[start + 8 : end]):
            kept.append(data[start:end])
        start = end
    return b"".join(kept)


def _is_too_long(text: bytes) -> bool:
    """The text follows a keyword and a few short fields, and may be compressed."""
    start = text.find(b"\0x", 0, _MOST_FIELD_BYTES) + 1  # a zlib stream starts with an x
    try:
        return (
            len(text) > MAX_TEXT_CHUNK
            or len(zlib.decompressobj().decompress(text[start:], MAX_TEXT_CHUNK)) >= MAX_TEXT_CHUNK
        )
    except zlib.error:
        return False
