"""JPEG, and the several pictures of an MPO file."""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import Image, JpegImagePlugin

from cbir.media.files import is_read_error
from cbir.media.formats.pillow import frames_of, open_as

_END_MARKER = b"\xff\xd9"
_FILLER_BYTES = 64
_FRAME_MARKERS, _SIZE_AT = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}, 5


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    image = open_as(_Jpeg, stream, name)
    size, has_more = image.size, "mp" in image.info
    yield image
    if has_more:
        with contextlib.suppress(SyntaxError, TypeError, IndexError):  # an editor left the index, and not the pictures
            whole = open_as(JpegImagePlugin.jpeg_factory, stream, name)
            # The smaller ones are previews, and maps of depth or gain.
            yield from (frame for frame in frames_of(whole) if frame.tell() and frame.size == size)


def _as_one_pixel(data: bytes) -> tuple[bytes, tuple[int, int]]:
    """The file with a header that claims one pixel, and the size that it really has."""
    start = 2
    while data[start + 1] not in _FRAME_MARKERS:
        is_padding = data[start + 1] == 0xFF
        start = data.index(b"\xff", start + (1 if is_padding else 2 + int.from_bytes(data[start + 2 : start + 4])))
    height, width = struct.unpack_from(">2H", data, start + _SIZE_AT)
    return data[: start + _SIZE_AT] + b"\0\1\0\1" + data[start + _SIZE_AT + 4 :], (width, height)


class _Unlimited(JpegImagePlugin.JpegImageFile):
    """Newer Pillows apply the host program's limit on pixels to the header, so a large one is disguised."""

    def _open(self) -> None:
        try:
            super()._open()
        except Image.DecompressionBombError, Image.DecompressionBombWarning:
            stream: Any = self.fp
            stream.seek(0)
            data, size = _as_one_pixel(stream.read())
            self.fp = io.BytesIO(data)
            super()._open()
            self.fp, self._size = stream, size


class _Jpeg(_Unlimited):
    """Also reads a file that lacks nothing but its end marker."""

    def load(self) -> Any:
        stream = self.fp
        try:
            return super().load()
        except OSError as error:
            if is_read_error(error) or "truncated" not in str(error):
                raise
            assert stream
            stream.seek(0)
            data = stream.read()
            # If no pixel is missing, it makes no difference what follows the data.
            first, second = (self._decoded(data + filler * _FILLER_BYTES + _END_MARKER) for filler in (b"\0", b"\x7f"))
            if first.tobytes() != second.tobytes():
                raise
            self.im, self.tile = first.im, []
            return super().load()

    def _decoded(self, data: bytes) -> Image.Image:
        image = _Unlimited(io.BytesIO(data))
        scale = self.decoderconfig[0] if self.decoderconfig else 1  # as this one was drafted
        image.draft(None, (max(1, image.width // scale), max(1, image.height // scale)))
        image.load()
        return image
