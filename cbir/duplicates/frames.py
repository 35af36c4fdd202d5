"""A file's frames as they are compared, and what the file tells of how they were made."""

import math
from collections.abc import Generator
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from PIL import Image

from cbir.core.types import Box
from cbir.media import metadata
from cbir.media.frame import decode_upright
from cbir.media.pixels import in_srgb
from cbir.media.sources import open_frames
from cbir.media.suffixes import RAW_SUFFIXES, suffix

_LOSSY_FORMATS = ("JPEG", "MPO", "WEBP", "AVIF", "HEIF", "JPEG2000")
_STORED_FROM_THE_RIGHT, _STORED_FROM_BELOW = (2, 3, 6, 7), (3, 4, 7, 8)  # EXIF orientations
BLOCK = 8


class Coding(IntEnum):
    """How much of the picture a file's format keeps, from least to most."""

    PALETTE, LOSSY, LOSSLESS, DEEP, LAYERED, RAW = range(6)


@dataclass(frozen=True, eq=False)
class JpegGrid:
    steps: np.ndarray
    """The quantisation of brightness, 8 × 8, for the upright picture."""
    origin: tuple[int, int]
    """Where the first whole block starts in that."""
    colour_step: float
    """That of a block's mean colour."""


@dataclass(frozen=True, eq=False)
class Frame:
    planes: list[np.ndarray]
    """Y, Cr, Cb, and perhaps opacity, as uint8. Where it is transparent, the colours are those of mid-grey."""
    size: tuple[int, int]
    """Of the whole, upright frame. The planes may be smaller."""
    coding: Coding
    jpeg: JpegGrid | None
    has_camera_metadata: bool
    taken: str | None

    @property
    def luma(self) -> np.ndarray:
        return self.planes[0]

    @property
    def loaded_size(self) -> tuple[int, int]:
        return self.luma.shape[1], self.luma.shape[0]


def load_frames(path: str, pixels: int) -> Generator[Frame]:
    """Each with all of its pixels, or with at least so many."""
    with open_frames(path) as images:
        for image in images:
            yield _frame(image, pixels, suffix(path) in RAW_SUFFIXES)


def _frame(image: Image.Image, pixels: int, is_raw: bool) -> Frame:
    shown, size = decode_upright(image, math.sqrt(pixels / (image.width * image.height)))
    shown = in_srgb(shown)
    factor = max(1, math.isqrt(shown.width * shown.height // pixels))
    box = _true_extent(image, shown.size, size)
    if box != (0, 0, *shown.size):
        shown = shown.resize(shown.size, Image.Resampling.BICUBIC, box)
    if factor > 1:
        shown = shown.resize((max(1, shown.width // factor), max(1, shown.height // factor)), Image.Resampling.HAMMING)
    values = np.asarray(shown)
    if values.ndim == 2:
        planes = [values, *[np.full_like(values, 128)] * 2]
    else:
        planes = list(cv2.split(cv2.cvtColor(values, cv2.COLOR_RGB2YCrCb)))
    if values.shape[2:] == (4,) and (opacity := np.ascontiguousarray(values[:, :, 3])).min() < 255:
        planes = [cv2.add(cv2.multiply(plane, opacity, scale=1 / 255), (255 - opacity) // 2) for plane in planes]
        planes.append(opacity)
    coding = Coding.RAW if is_raw else _coding(image)
    return Frame(
        planes, size, coding, _jpeg_grid(image, size), metadata.has_camera_metadata(image), metadata.time_taken(image)
    )


def _true_extent(image: Image.Image, decoded: tuple[int, int], size: tuple[int, int]) -> Box:
    """A JPEG's reduced decode rounds its size up, so its last stored row and column reach past the picture."""
    if image.format != "JPEG":
        return 0, 0, *decoded
    scale = 2 ** round(math.log2(max(size) / max(decoded)))
    width, height, orientation = size[0] / scale, size[1] / scale, metadata.orientation(image)
    left = decoded[0] - width if orientation in _STORED_FROM_THE_RIGHT else 0
    top = decoded[1] - height if orientation in _STORED_FROM_BELOW else 0
    return left, top, left + width, top + height


def _coding(image: Image.Image) -> Coding:
    if image.info.get("is_raw"):
        return Coding.RAW
    if image.format == "PSD":
        return Coding.LAYERED
    if image.info.get("is_deep") or image.mode.startswith(("I", "F")):
        return Coding.DEEP
    if image.format in _LOSSY_FORMATS or "jpeg" in str(image.info.get("compression")):
        return Coding.LOSSY
    return Coding.PALETTE if image.format == "GIF" or image.mode in ("P", "1") else Coding.LOSSLESS


def _jpeg_grid(image: Image.Image, size: tuple[int, int]) -> JpegGrid | None:
    tables = list(getattr(image, "quantization", {}).values())
    if not tables:
        return None
    orientation, steps = metadata.orientation(image), np.reshape(tables[0], (BLOCK, BLOCK)).clip(1)
    left = size[0] % BLOCK if orientation in _STORED_FROM_THE_RIGHT else 0
    top = size[1] % BLOCK if orientation in _STORED_FROM_BELOW else 0
    return JpegGrid(steps.T if orientation >= metadata.FIRST_SIDEWAYS else steps, (left, top), tables[-1][0])
