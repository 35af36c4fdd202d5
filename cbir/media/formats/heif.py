"""HEIC and AVIF, which share a container."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

from PIL import Image

from cbir.media.formats.pillow import frames_of, not_a_picture, open_as
from cbir.media.limits import require_within_limit
from cbir.media.pixels import cropped

_AVIF_BRANDS = {b"avif", b"avis"}
_HEIF_BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1"}
_HEADER_BYTES = 1 << 16  # the boxes that describe the pictures come first, and are small


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    header = stream.read(_HEADER_BYTES)
    kinds = _box(header, b"ftyp")
    brands = {kinds[start : start + 4] for start in range(0, len(kinds), 4)}
    if brands & _AVIF_BRANDS:
        from PIL.AvifImagePlugin import AvifImageFile

        for frame in frames_of(open_as(AvifImageFile, stream, name)):
            yield _within_aperture(frame, header)
    elif kinds[:4] in _HEIF_BRANDS:
        from pillow_heif import HeifImageFile

        yield from frames_of(open_as(HeifImageFile, stream, name))
    else:  # a video, say
        raise not_a_picture(name)


def _within_aperture(image: Image.Image, header: bytes) -> Image.Image:
    """Apply the crop ("clean aperture") that an AVIF file asks for, and that Pillow ignores."""
    meta = _box(header, b"meta")[4:]  # past its version and flags
    aperture = _box(_box(_box(meta, b"iprp"), b"ipco"), b"clap")
    if len(aperture) != 32:
        return image
    numbers = struct.unpack(">8i", aperture)
    if not all(numbers[1::2]):
        return image
    # Four fractions: the size, and the centre's offset from the whole picture's.
    width, height, across, down = (numbers[i] / numbers[i + 1] for i in range(0, 8, 2))
    left, top = (image.width - width) / 2 + across, (image.height - height) / 2 + down
    if min(left, top) < 0 or min(width, height) < 1 or left + width > image.width or top + height > image.height:
        return image
    require_within_limit(*image.size)
    return cropped(image, (left, top, left + width, top + height))


def _box(data: bytes, kind: bytes) -> bytes:
    """The content of the first box of this kind in a run of boxes, or nothing."""
    start = 0
    while (size := int.from_bytes(data[start : start + 4])) >= 8:
        if data[start + 4 : start + 8] == kind:
            return data[start + 8 : start + size]
        start += size
    return b""
