"""Camera RAW: its embedded preview, which is quick and looks as the camera meant, unless that is too small."""

import io
from collections.abc import Iterator
from typing import Any, BinaryIO

from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from cbir.core.errors import PictureUnavailableError, missing_extra
from cbir.core.settings import PICTURE_SIZE
from cbir.media.limits import require_within_limit
from cbir.media.metadata import exif_tag

_FLIP_TO_EXIF = {3: 3, 5: 8, 6: 6}


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    try:
        import rawpy
    except ImportError:
        raise PictureUnavailableError(name, missing_extra("raw", "camera RAW")) from None
    stream.seek(0)
    with rawpy.RawPy() as raw:
        raw.open_buffer(stream)
        try:
            image = _preview(raw)
        except rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError:
            image = None
        if image is None or max(image.size) < min(PICTURE_SIZE, max(raw.sizes.width, raw.sizes.height)):
            require_within_limit(raw.sizes.width, raw.sizes.height)
            linear = rawpy.DemosaicAlgorithm.LINEAR  # the quickest, and as good as any once the picture is reduced
            image = Image.fromarray(raw.postprocess(use_camera_wb=True, demosaic_algorithm=linear))
        if taken := getattr(getattr(raw, "other", None), "timestamp", None):  # a preview seldom has the date
            image.info["taken"] = str(taken) if str(taken) > "1970-01-03" else None
    image.info["is_raw"] = True
    yield image


def _preview(raw: Any) -> Image.Image:
    data = raw.extract_thumb().data
    image = JpegImageFile(io.BytesIO(data)) if isinstance(data, bytes) else Image.fromarray(data)
    if exif_tag(image, ExifTags.Base.Orientation) is None:
        image.getexif()[ExifTags.Base.Orientation] = _FLIP_TO_EXIF.get(raw.sizes.flip, 1)
    return image
