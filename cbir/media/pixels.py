"""From whatever a decoder gives to small, 8-bit sRGB pixels."""

import functools
import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from cbir.core.types import Box

_WHITE_LEVELS = (1, 255, 1023, 4095, 16383, 65535)
_MOST_OVERSHOOT = 8  # floats up to this are taken for 0 to 1 with bright highlights
_SAME_COLOURS = 2  # levels: a profile that moves no colour further is sRGB by another name
_NEARLY_WHITE = 240


def halved(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    # An even size takes OpenCV's fast path.
    even = pixels[: max(1, height - height % 2), : max(1, width - width % 2)]
    return cv2.resize(even, (max(1, width // 2), max(1, height // 2)), interpolation=cv2.INTER_AREA)


def cropped(image: Image.Image, box: Box) -> Image.Image:
    """As `Image.crop`, which would apply the host program's limit on pixels."""
    left, top, right, bottom = map(round, box)
    left, top = min(left, image.width - 1), min(top, image.height - 1)
    width, height = max(1, right - left), max(1, bottom - top)
    return image.resize((width, height), Image.Resampling.NEAREST, (left, top, left + width, top + height))


def image_from_array(array: np.ndarray) -> Image.Image:
    """From height × width, or that × 1 to 4 channels of grey or RGB and perhaps alpha, at any depth."""
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_deep = array.itemsize > 1
    if is_deep and array.shape[2:] in ((2,), (4,)):  # alpha has a range of its own
        array = np.dstack([to_8_bits(array[:, :, :-1]), to_8_bits(array[:, :, -1])])
    image = Image.fromarray(to_8_bits(array))
    image.info["is_deep"] = is_deep
    return image


def to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual range that holds the data: 12-bit scans come in 16-bit files."""
    if values.dtype == np.uint8:
        return values
    brightest = values[np.isfinite(values)].max(initial=0) if values.dtype.kind == "f" else values.max()
    if values.dtype.kind == "f" and brightest < _MOST_OVERSHOOT:
        brightest = min(brightest, 1)
    white = next((level for level in _WHITE_LEVELS if float(brightest) <= level), brightest)
    scaled = np.nan_to_num(values * np.float32(255 / float(white)), copy=False)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def resized_rgb(image: Image.Image, target: tuple[int, int]) -> np.ndarray:
    """Height × width × 3 at the target size. What is transparent is laid on a plain ground."""
    # Averaging whole blocks leaves a step under 2, where linear interpolation barely aliases.
    factor = max(1, image.width // target[0]), max(1, image.height // target[1])
    image = in_srgb(image, factor)
    if image.mode == "RGBA":
        image = _flattened(image)
    pixels = np.asarray(image)
    if image.size != target:
        pixels = cv2.resize(pixels, target, interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if image.mode == "L" else pixels


def in_srgb(image: Image.Image, factor: tuple[int, int] = (1, 1)) -> Image.Image:
    """In mode L, RGB or RGBA, through its colour profile. It is first reduced by the factor, as that is cheaper."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips them
        values, clear = np.asarray(image), image.info.get("transparency")
        image = Image.fromarray(to_8_bits(values))
        if clear is not None:
            image.putalpha(Image.fromarray(values != clear))
    colours = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    transform = _to_srgb(bytes(profile), colours) if profile else None
    if colours == "CMYK" and not transform:
        colours = "RGB"
    mode = "RGBA" if image.has_transparency_data else colours
    if image.mode != mode:
        image = image.convert(mode)
    if factor != (1, 1):
        image = image.reduce(factor)
    if not transform:
        return image
    converted = transform.apply(image.convert(colours))
    if mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    return converted


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes, mode: str) -> Any:
    """None where the profile changes nothing, or is damaged or for other channels: viewers then ignore it too."""
    from PIL import ImageCms

    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        # Without its cache of one pixel, threads can share a transform.
        flags = ImageCms.Flags.NOCACHE
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB", flags=flags)
    except OSError, ImageCms.PyCMSError:
        return None
    swatches = Image.fromarray(np.mgrid[0:256:51, 0:256:51, 0:256:51].T.reshape(1, -1, 3).astype(np.uint8)).convert(
        mode
    )
    change = cv2.absdiff(np.asarray(transform.apply(swatches)), np.asarray(swatches.convert("RGB")))
    return transform if change.max() > _SAME_COLOURS else None


def _flattened(image: Image.Image) -> Image.Image:
    """Lay the picture on white as viewers do, or on black where white would hide most of its outline."""
    pixels = np.asarray(image)
    solid = (pixels[:, :, 3] > 127).astype(np.uint8)
    outline = pixels[solid > cv2.erode(solid, None)]
    is_white = 2 * np.count_nonzero(outline[:, :3].min(axis=1) >= _NEARLY_WHITE) > len(outline)
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_white else "white"), image).convert("RGB")
