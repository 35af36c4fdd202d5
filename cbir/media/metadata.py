"""What a picture's file says about it. Damaged metadata counts as none: the pixels may well be whole."""

import re
from datetime import datetime

from PIL import ExifTags, Image

from cbir.core.dates import clock_seconds

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
FIRST_SIDEWAYS = 5


def exif_tag(image: Image.Image, tag: int) -> object:
    try:
        return image.getexif().get(tag)
    except Exception:  # Pillow raises anything on a damaged header
        return None


def orientation(image: Image.Image) -> int:
    """EXIF's number for how the stored pixels are turned: 1 if they are upright."""
    number = exif_tag(image, ExifTags.Base.Orientation)
    return number if isinstance(number, int) and number in _UPRIGHT else 1


def upright(image: Image.Image) -> tuple[Image.Image, bool]:
    """The loaded picture as it is shown, and whether that swapped its width and height."""
    number = orientation(image)
    return image if number == 1 else image.transpose(_UPRIGHT[number]), number >= FIRST_SIDEWAYS


def has_camera_metadata(image: Image.Image) -> bool:
    return bool(exif_tag(image, ExifTags.Base.Make) or exif_tag(image, ExifTags.Base.Model))


def time_taken(image: Image.Image) -> str | None:
    """As the camera wrote it, to the second and then any fraction."""
    try:
        tags = image.getexif().get_ifd(ExifTags.IFD.Exif)
    except Exception:
        return None
    second = tags.get(ExifTags.Base.DateTimeOriginal)
    return f"{second}.{tags.get(ExifTags.Base.SubsecTimeOriginal, '')}".strip(" \0") if second else None


def date_taken(image: Image.Image) -> int | None:
    """In clock seconds, from the header alone."""
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it, to look behind the pixels
        return None
    try:
        written = image.info.get("taken") or time_taken(image) or ""
        return clock_seconds(datetime(*map(int, re.findall(r"\d+", written)[:6])))  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:  # such as 0000:00:00, from a clock that was never set
        return None
