"""TIFF. Pillow reads the pages of up to 8 bits that it knows, and tifffile all the others."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import tifffile
from PIL import ExifTags, Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import PHOTOMETRIC

from cbir.core.errors import NotAPictureError, UnreadableError
from cbir.media.files import DAMAGED, is_read_error
from cbir.media.formats import raw
from cbir.media.formats.pillow import not_a_picture, open_as
from cbir.media.limits import require_within_limit
from cbir.media.pixels import image_from_array, to_8_bits
from cbir.media.suffixes import RAW_SUFFIXES, suffix

_ALPHAS = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_CHANNELS = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


def read(stream: BinaryIO, name: str) -> Iterator[Image.Image]:
    for decode in pages(stream, name):
        yield decode()


def pages(stream: BinaryIO, name: str) -> Iterator[Callable[[], Image.Image]]:
    """A function for each page that decodes it, so that reaching one costs only the headers before it."""
    try:
        file = tifffile.TiffFile(stream)
        first = file.pages.first
    except Exception as error:
        if is_read_error(error):
            raise
        if suffix(name) not in RAW_SUFFIXES:
            raise not_a_picture(name) from None
        first = None
    if first is None or _is_camera_raw(first, name):
        yield lambda: next(raw.read(stream, name))
        return
    # Pillow walks the headers too, and remembers how far it got.
    opened = functools.cache(lambda: open_as(TiffImageFile, stream, name))

    def decode(page: Any, number: int) -> Image.Image:
        return _by_pillow(page, number, opened) or _by_tifffile(page)

    has_whole_page = False
    page: Any
    for number, page in enumerate(file.pages):
        if not (page.subfiletype & (tifffile.FILETYPE.REDUCEDIMAGE | tifffile.FILETYPE.MASK)):
            has_whole_page = True
            yield functools.partial(decode, page, number)
    if not has_whole_page:  # a thumbnail, which may have the picture below it
        yield lambda: _by_tifffile(max([first, *(first.pages or ())], key=lambda page: page.size))


def _is_camera_raw(first: Any, name: str) -> bool:
    """Most RAW files pass for a TIFF of their own tiny thumbnail."""
    is_cameras_preview = "Make" in first.tags and first.is_reduced and "SubIFDs" in first.tags
    return first.is_dng or is_cameras_preview or suffix(name) in RAW_SUFFIXES


def _by_pillow(page: Any, number: int, opened: Any) -> Image.Image | None:
    require_within_limit(page.imagewidth, page.imagelength)
    is_allowed = page.imagewidth * page.imagelength <= (Image.MAX_IMAGE_PIXELS or float("inf"))
    is_shallow = np.max(page.bitspersample) <= 8 and page.sampleformat == tifffile.SAMPLEFORMAT.UINT
    is_interleaved = page.samplesperpixel == 1 or page.planarconfig == tifffile.PLANARCONFIG.CONTIG
    if is_allowed and is_shallow and is_interleaved:
        with contextlib.suppress(NotAPictureError, OSError, ValueError, SyntaxError, EOFError):
            image = opened()
            image.seek(number)
            image.load()
            return image
        opened.cache_clear()
    return None


def _by_tifffile(page: Any) -> Image.Image:
    require_within_limit(page.imagewidth, page.imagelength * page.imagedepth)
    if page.photometric not in _CHANNELS:
        raise UnreadableError(
            f"its colours are stored as {getattr(page.photometric, 'name', 'unknown')}; save it as RGB"
        )
    ends = np.add(page.dataoffsets, page.databytecounts)
    if not page.is_contiguous and ends.max() > page.parent.filehandle.size:  # tifffile would pad it with black
        raise UnreadableError(DAMAGED)
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # planes × height × width × samples
    samples = planes.transpose(1, 2, 0, 3).reshape(page.imagelength, page.imagewidth, -1)
    channels = _CHANNELS[page.photometric]
    image = _colours(page, samples[:, :, :channels])
    if samples.shape[2] > channels and page.extrasamples[:1] and page.extrasamples[0] in _ALPHAS and channels < 4:
        image.putalpha(image_from_array(samples[:, :, channels]))
    image.info |= {"icc_profile": page.iccprofile, "is_deep": samples.itemsize > 1}
    if isinstance(exif := page.tags.valueof("ExifTag"), dict):
        image.info["taken"] = exif.get("DateTimeOriginal")
    image.getexif().update(
        {ExifTags.Base.Orientation: _orientation(page), ExifTags.Base.Make: page.tags.valueof("Make")}
    )
    return image


def _colours(page: Any, samples: np.ndarray) -> Image.Image:
    size = page.imagewidth, page.imagelength
    if page.photometric == PHOTOMETRIC.PALETTE:
        return image_from_array(to_8_bits(page.colormap).T[samples[:, :, 0].astype(np.uint16)])
    if samples.dtype == np.uint8 and np.max(page.bitspersample) < 8:
        samples = samples / np.float32(2 ** np.max(page.bitspersample) - 1)
    values = to_8_bits(samples)
    if page.photometric == PHOTOMETRIC.SEPARATED:
        return Image.frombytes("CMYK", size, values.tobytes())
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != tifffile.COMPRESSION.JPEG:  # which gives RGB
        return Image.frombytes("YCbCr", size, values.tobytes())
    return image_from_array(255 - values if page.photometric == PHOTOMETRIC.MINISWHITE else values)


def _orientation(page: Any) -> int:
    xmp = page.tags.valueof("XMP", b"")
    in_xmp = re.search(rb'tiff:Orientation(?:="|>)([1-8])', xmp) if isinstance(xmp, bytes) else None
    return int(page.tags.valueof("Orientation") or (in_xmp[1] if in_xmp else 1))
