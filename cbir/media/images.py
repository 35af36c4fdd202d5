"""The only way to open a picture: any source becomes small, upright, 8-bit RGB pixels."""

import contextlib
import io
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from cbir.core.arguments import as_path
from cbir.core.errors import UsageError
from cbir.core.settings import PICTURE_SIZE
from cbir.core.types import Box
from cbir.media.files import failures_named
from cbir.media.formats import read_frames
from cbir.media.limits import require_within_limit
from cbir.media.metadata import upright
from cbir.media.pixels import cropped, image_from_array, resized_rgb

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

_MOST_ELONGATION = 3  # a panorama keeps a usable height, at up to so many times the usual length


@dataclass(frozen=True)
class Picture:
    pixels: np.ndarray
    """Height × width × 3, uint8, RGB."""
    size: tuple[int, int]
    """Width and height of the original, upright picture."""
    box: Box
    """The part of the original that `pixels` shows."""


def load_picture(source: Source, size: int = PICTURE_SIZE, box: Box | None = None) -> Picture:
    """Decode a picture, or the box within it, to a longer side of at most `size` (panoramas get more)."""
    box = None if box is None else _checked_box(box)
    with open_frames(source) as frames:
        image = next(frames)
        shrinkage = _shrinkage(box[2] - box[0], box[3] - box[1], size) if box else _shrinkage(*image.size, size)
        image, (width, height) = decode_upright(image, shrinkage if image is not source else 1)
        if box is None:
            box = (0, 0, width, height)
        elif box[0] < 0 or box[1] < 0 or box[2] > width or box[3] > height:
            raise UsageError(f"the box {_box_text(box)} is outside the picture: keep it within 0,0,{width},{height}")
        else:
            across, down = image.width / width, image.height / height
            image = cropped(image, (box[0] * across, box[1] * down, box[2] * across, box[3] * down))
        target = max(1, round((box[2] - box[0]) * shrinkage)), max(1, round((box[3] - box[1]) * shrinkage))
        return Picture(resized_rgb(image, target), (width, height), box)


@contextlib.contextmanager
def open_frames(source: Source) -> Iterator[Iterator[Image.Image]]:
    """The source's pages or frames. Within the block, any failure to decode them becomes a PictureError."""
    name = source_name(source)
    with failures_named(name):
        if isinstance(source, np.ndarray | Image.Image):
            image = _from_array(source) if isinstance(source, np.ndarray) else source
            require_within_limit(*image.size)
            yield iter([image])
        elif isinstance(source, bytes):
            yield read_frames(io.BytesIO(source), name)
        elif isinstance(source, str | os.PathLike):
            with open(name, "rb") as stream:
                yield read_frames(stream if stream.seekable() else io.BytesIO(stream.read()), name)
        else:
            raise UsageError(f"a {type(source).__name__} is no picture: give a path, bytes, a PIL image or an array")


def decode_upright(image: Image.Image, shrinkage: float) -> tuple[Image.Image, tuple[int, int]]:
    """The frame at no less than this share of its size, and its whole, upright size."""
    width, height = image.size
    if shrinkage < 1:  # JPEG decodes at a fraction of its size; HEIF gives its thumbnail, if that is large enough
        image.draft(None, (math.ceil(width * shrinkage), math.ceil(height * shrinkage)))
    is_drafted = image.size != (width, height)
    image.load()
    if not is_drafted:  # TIFF turns itself upright as it loads
        width, height = image.size
    image, is_sideways = upright(image)
    return image, (height, width) if is_sideways else (width, height)


def source_name(source: Source) -> str:
    return os.path.abspath(as_path(source)) if isinstance(source, str | os.PathLike) else "the picture"


def _from_array(array: np.ndarray) -> Image.Image:
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(f"an array of shape {array.shape} is no picture: give height × width (× 3 or 4, RGB)")
    if array.dtype.kind not in "buif":
        raise UsageError(f"an array of {array.dtype} is no picture: give real numbers")
    return image_from_array(array)


def _shrinkage(width: float, height: float, size: int) -> float:
    longer, shorter = max(width, height), min(width, height)
    for_panorama = min(size / _MOST_ELONGATION / shorter, size * _MOST_ELONGATION / longer)
    return min(1.0, max(size / longer, for_panorama))


def _checked_box(box: Box) -> Box:
    try:
        left, top, right, bottom = edges = tuple(float(edge) for edge in box)
    except (TypeError, ValueError):
        raise UsageError(f"the box is {box!r}: give four numbers, X1, Y1, X2, Y2") from None
    if not (left + 1 <= right and top + 1 <= bottom and all(map(math.isfinite, edges))):
        raise UsageError(f"the box {_box_text(box)} is empty: give X1,Y1,X2,Y2 with X1 < X2 and Y1 < Y2")
    return left, top, right, bottom


def _box_text(box: Box) -> str:
    return ",".join(f"{float(edge):g}" for edge in box)
