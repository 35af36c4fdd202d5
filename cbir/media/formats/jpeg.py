"""JPEG, and the several pictures of an MPO file."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import Image, JpegImagePlugin

from cbir.media.files import is_read_error
from cbir.media.formats.pillow import frames_of, open_as

_END_MARKER = b"\xff\xd9"
_FILLER_BYTES = 64


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    image = open_as(_Jpeg, stream, name)
    size, has_more = image.size, "mp" in image.info
    yield image
    if has_more:
        with contextlib.suppress(SyntaxError, TypeError, IndexError):  # an editor left the index, and not the pictures
            whole = open_as(JpegImagePlugin.jpeg_factory, stream, name)
            # The smaller ones are previews, and maps of depth or gain.
            yield from (frame for frame in frames_of(whole) if frame.tell() and frame.size == size)


class _Jpeg(JpegImagePlugin.JpegImageFile):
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
        image = JpegImagePlugin.JpegImageFile(io.BytesIO(data))
        scale = self.decoderconfig[0] if self.decoderconfig else 1  # as this one was drafted
        image.draft(None, (max(1, image.width // scale), max(1, image.height // scale)))
        image.load()
        return image
