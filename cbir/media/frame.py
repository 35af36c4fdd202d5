"""One picture of a source, before it is decoded."""

import math
from collections.abc import Callable
from typing import NamedTuple

from PIL import Image

from cbir.core.places import WHOLE, Place
from cbir.media.metadata import date_taken, upright

Decoded = tuple[Image.Image, tuple[int, int]]
"""The upright pixels, perhaps reduced, and the whole picture's size."""


class Frame(NamedTuple):
    """It is valid only until the source's next one is asked for."""

    size: tuple[int, int]
    """Width and height, which may yet be swapped."""
    decode: Callable[[float], Decoded]
    """Gives at least this share of its size. Call it once."""
    taken: Callable[[], int | None]
    """Gives the date, in clock seconds."""
    place: Place = WHOLE


def frame_of(image: Image.Image, place: Place = WHOLE, is_callers: bool = False) -> Frame:
    """A caller's own image is never drafted, as that would change it."""
    return Frame(
        image.size,
        lambda shrinkage: decode_upright(image, 1 if is_callers else shrinkage),
        lambda: date_taken(image),
        place,
    )


def decode_upright(image: Image.Image, shrinkage: float) -> Decoded:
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
