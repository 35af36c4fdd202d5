"""Small copies of pictures, for pages."""

import base64
import io
from dataclasses import dataclass

from PIL import Image

from cbir.media.images import load_picture
from cbir.media.sources import Source

THUMBNAIL_SIZE = 320  # no more than phones embed in a HEIC, which is then not decoded in full
"""Sharp on a dense screen, and under an eighth of a 12-megapixel photo, which is a JPEG's cheapest decode."""


@dataclass(frozen=True)
class Thumbnail:
    jpeg: bytes
    size: tuple[int, int]
    """Width and height of the original, upright picture."""


def thumbnail(source: Source, size: int = THUMBNAIL_SIZE) -> Thumbnail:
    picture = load_picture(source, size)
    return Thumbnail(encode(Image.fromarray(picture.pixels), "JPEG"), picture.size)


def encode(image: Image.Image, format_: str) -> bytes:
    stream = io.BytesIO()
    image.save(stream, format_, quality=82)
    return stream.getvalue()


def data_url(data: bytes, format_: str) -> str:
    return f"data:image/{format_};base64,{base64.b64encode(data).decode()}"
