"""The formats that Pillow reads as they are, and what the other readers share.

Pillow's classes are used directly, as `Image.open` would apply the host program's limit on pixels.
"""

import importlib
import struct
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import Image

from cbir.core.errors import NonImageError, NotAPictureError, UnreadableError
from cbir.media.files import DAMAGED, is_read_error
from cbir.media.limits import require_within_limit
from cbir.media.pixels import image_from_array
from cbir.media.suffixes import PICTURE_SUFFIXES, suffix

# Pillow knows more formats, but they guess from too little, or run another program on the file.
_PLUGINS = {b"G": "Gif", b"B": "Bmp", b"P": "Ppm", b"R": "WebP", b"\xff": "Jpeg2K", b"\0": "Jpeg2K", b"8": "Psd"}


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    plugin = _PLUGINS[stream.read(1)]
    importlib.import_module(f"PIL.{plugin}ImagePlugin")
    image = open_as(Image.OPEN["JPEG2000" if plugin == "Jpeg2K" else plugin.upper()][0], stream, name)
    if plugin == "Ppm" and image.mode == "RGB" and image.tile[0].args[-1] == 65535:
        yield with_deep_colour(image, stream)
    elif plugin == "Psd":  # its further frames are layers
        yield image
    else:
        yield from frames_of(image)


def open_as(image_class: Callable[..., Any], stream: BinaryIO, name: str) -> Any:
    """Read the header."""
    stream.seek(0)
    try:
        return image_class(stream)
    except (OSError, ValueError, SyntaxError, IndexError, TypeError, struct.error) as error:
        if is_read_error(error):
            raise
        raise not_a_picture(name) from None  # a text may start as a BMP or a PNM does


def frames_of(image: Image.Image) -> Iterator[Image.Image]:
    """Those after the first are counted only if they are asked for, as that reads the whole file."""
    first = image.tell()
    yield image
    for number in range(getattr(image, "n_frames", 1)):
        if number != first:
            image.seek(number)
            yield image


def with_deep_colour(image: Image.Image, stream: BinaryIO) -> Image.Image:
    """Pillow keeps the high byte of 16-bit colour, which leaves 10 or 12 bits nearly black. OpenCV keeps both."""
    require_within_limit(*image.size)
    stream.seek(0)
    values = cv2.imdecode(np.frombuffer(stream.read(), np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise UnreadableError(DAMAGED)
    deep = image_from_array(values[:, :, [2, 1, 0, 3][: values.shape[2]]])
    deep.info |= {key: value for key, value in image.info.items() if key != "transparency"}
    return deep


def not_a_picture(
    name: str, reason: str = "not a picture in a known format, or its header is damaged"
) -> NotAPictureError:
    return (NotAPictureError if suffix(name) in PICTURE_SUFFIXES else NonImageError)(name, reason)
