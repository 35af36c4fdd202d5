"""The only way to open a picture: any source becomes small, upright, 8-bit RGB pixels."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cbir.core.errors import UsageError
from cbir.core.settings import PICTURE_SIZE
from cbir.core.types import Box
from cbir.media.frame import Decoded, Frame
from cbir.media.pixels import cropped, resized_rgb
from cbir.media.sources import Source, open_frame
from cbir.media.tiles import tiles_of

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
    if isinstance(source, np.ndarray) and box is None and _is_ready(source, size):
        extent = source.shape[1], source.shape[0]
        return Picture(np.array(source, order="C"), extent, (0, 0, *extent))
    with open_frame(source) as frame:
        return _picture(frame.decode(_shrinkage(_extent(box) if box else frame.size, size)), size, box)


def with_tiles(frame: Frame, detail: int) -> Iterator[Picture]:
    """The frame as a whole, then its tiles at so many levels. It is decoded once, as finely as the last need."""
    finest = _extent(tiles[-1]) if (tiles := tiles_of(frame.size, detail)) else frame.size
    decoded = frame.decode(_shrinkage(finest, PICTURE_SIZE))
    for box in (None, *tiles_of(decoded[1], detail)):
        yield _picture(decoded, PICTURE_SIZE, box)


def _is_ready(array: np.ndarray, size: int) -> bool:
    """Whether a trip through Pillow, which takes a tenth of a query's time, would leave the pixels as they are."""
    return array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size > 0 and max(array.shape) <= size


def _picture(decoded: Decoded, size: int, box: Box | None) -> Picture:
    image, (width, height) = decoded
    part = part_of((width, height), box)
    if box is not None:
        across, down = image.width / width, image.height / height
        image = cropped(image, (box[0] * across, box[1] * down, box[2] * across, box[3] * down))
    return Picture(resized_rgb(image, reduced_size(part, size)), (width, height), part)


def part_of(size: tuple[int, int], box: Box | None) -> Box:
    """The box, which has to lie within a picture of this size, or else the whole picture."""
    width, height = size
    if box is None:
        return 0, 0, width, height
    box = _checked_box(box)
    if box[0] < 0 or box[1] < 0 or box[2] > width or box[3] > height:
        raise UsageError(f"the box {_box_text(box)} is outside the picture: keep it within 0,0,{width},{height}")
    return box


def reduced_size(box: Box, size: int = PICTURE_SIZE) -> tuple[int, int]:
    """The width and height at which that part of a picture is described."""
    shrinkage = _shrinkage(_extent(box), size)
    wide, high = (max(1, round(side * shrinkage)) for side in _extent(box))
    return wide, high


def _extent(box: Box) -> tuple[float, float]:
    return box[2] - box[0], box[3] - box[1]


def _shrinkage(extent: tuple[float, float], size: int) -> float:
    longer, shorter = max(extent), min(extent)
    for_panorama = min(size / _MOST_ELONGATION / shorter, size * _MOST_ELONGATION / longer)
    return min(1.0, max(size / longer, for_panorama))


def _checked_box(box: Box) -> Box:
    try:
        left, top, right, bottom = edges = tuple(float(edge) for edge in box)
    except TypeError, ValueError:
        raise UsageError(f"the box is {box!r}: give four numbers, X1, Y1, X2, Y2") from None
    if not (left + 1 <= right and top + 1 <= bottom and all(map(math.isfinite, edges))):
        raise UsageError(f"the box {_box_text(box)} is empty: give X1,Y1,X2,Y2 with X1 < X2 and Y1 < Y2")
    return left, top, right, bottom


def _box_text(box: Box) -> str:
    return ",".join(f"{float(edge):g}" for edge in box)
