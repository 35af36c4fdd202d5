"""What a picture's file says about it. Damaged metadata counts as none: the pixels may well be whole."""

from PIL import ExifTags, Image

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_FIRST_SIDEWAYS = 5


def exif_tag(image: Image.Image, tag: int) -> object:
    try:
        return image.getexif().get(tag)
    except Exception:  # Pillow raises anything on a damaged header
        return None


def upright(image: Image.Image) -> tuple[Image.Image, bool]:
    """The loaded picture as it is shown, and whether that swapped its width and height."""
    orientation = exif_tag(image, ExifTags.Base.Orientation)
    if not isinstance(orientation, int) or orientation not in _UPRIGHT:
        return image, False
    return image.transpose(_UPRIGHT[orientation]), orientation >= _FIRST_SIDEWAYS


def has_camera_metadata(image: Image.Image) -> bool:
    return bool(exif_tag(image, ExifTags.Base.Make) or exif_tag(image, ExifTags.Base.Model))
