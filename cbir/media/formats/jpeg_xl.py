"""JPEG XL, which imagecodecs decodes upright."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
from PIL import Image

from cbir.core.errors import UnreadableError
from cbir.media.formats.pillow import not_a_picture
from cbir.media.limits import MAX_PIXELS, TOO_LARGE
from cbir.media.pixels import image_from_array

_BYTES_A_PIXEL = 4


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    data = stream.read()
    first = _decode(data, name, frame=0)
    yield image_from_array(first)
    whole = _decode(data, name, frame=None)  # the decoder does not tell how many frames there are
    if whole.ndim > first.ndim:
        yield from map(image_from_array, whole[1:])


def _decode(data: bytes, name: str, frame: int | None) -> np.ndarray:
    # The decoder tells no size beforehand, but refuses a buffer that is too small. Untouched, it costs no memory.
    buffer: Any = np.empty(MAX_PIXELS * _BYTES_A_PIXEL, np.uint8).data
    try:
        return imagecodecs.jpegxl_decode(data, index=frame, numthreads=1, out=buffer)
    except ValueError:
        raise UnreadableError(f"it has {TOO_LARGE}") from None
    except RuntimeError:
        raise not_a_picture(name, "its JPEG XL data is damaged or truncated") from None
