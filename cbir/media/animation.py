"""The frames of an animated GIF, PNG, WebP or AVIF, sampled as a video's are."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from cbir.core.errors import UnreadableError
from cbir.core.places import Place
from cbir.media.frame import Frame, frame_of
from cbir.media.pixels import resized_rgb
from cbir.media.sampling import GLANCE_SIZE, Moment, sampled

_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")  # the further frames of other formats are previews or depth maps
_LEAST_MILLISECONDS, _USUAL_MILLISECONDS = 10, 100  # browsers show a frame that claims less for this long


def frames(images: Iterator[Image.Image], at: float | None) -> Iterator[Frame]:
    """The sampled ones, or the one that is shown `at` this time. A still picture has one, with no time."""
    first = next(images)
    if first.format not in _FORMATS or not getattr(first, "is_animated", False):
        yield frame_of(first)
    elif at is None:
        yield from sampled(_moments(itertools.chain([first], images)))
    elif shown := next((m for m in _moments(itertools.chain([first], images)) if m.end > at), None):
        yield shown.frame()
    else:
        raise UnreadableError(f"it ends before {at:g} seconds")


def _moments(images: Iterator[Image.Image]) -> Iterator[Moment]:
    start = 0
    for image in images:
        image.load()  # WebP and AVIF learn a frame's duration as they decode it
        duration = round(image.info.get("duration") or 0)
        end = start + (duration if duration > _LEAST_MILLISECONDS else _USUAL_MILLISECONDS)
        yield Moment(
            start / 1000, end / 1000, partial(_glance, image), partial(frame_of, image, Place(time=start / 1000))
        )
        start = end


def _glance(image: Image.Image) -> np.ndarray:
    return resized_rgb(image, GLANCE_SIZE).mean(axis=2)
