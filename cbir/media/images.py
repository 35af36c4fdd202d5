"""The only place that opens an image: any source becomes small, upright, 8-bit RGB pixels."""

import contextlib
import errno
import functools
import hashlib
import io
import math
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import cv2
import numpy as np
from PIL import ExifTags, Image

from cbir.core.errors import NotAPictureError, PictureError, PictureUnavailableError, UsageError, missing_extra
from cbir.core.settings import PICTURE_SIZE
from cbir.core.types import Box

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_PIXELS = 260_000_000
RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .kdc .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srw".split()
)
PICTURE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .jxl .mpo .pbm .pgm .png .ppm .psd .tif .tiff "
    ".webp".split()
)

# Pillow knows more formats, but they guess from too little, or run another program on the file.
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "PSD")
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_RAW_FLIP_TO_EXIF = {3: 3, 5: 8, 6: 6}
_RAW_HEADER = re.compile(rb"II\*\0....CR|....ftypcrx|FUJIFILM|IIR[OS]|MMOR|IIU\0|\0MRM", re.DOTALL)
_TOO_LARGE = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels; scale it down first"

# Pillow's default limit refuses 200-megapixel phone photos.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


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
    box = None if box is None else tuple(box)  # type: ignore[assignment]
    with _failures_named(source_name(source)), contextlib.ExitStack() as files:
        if isinstance(source, np.ndarray):
            image = _from_array(source)
        elif isinstance(source, Image.Image):
            image = source
        elif isinstance(source, str | os.PathLike | bytes):
            image = _identify(files.enter_context(_open(source)), source_name(source))
        else:
            raise UsageError(f"a {type(source).__name__} is no picture: give a path, bytes, a PIL image or an array")
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{image.width} × {image.height} pixels is {_TOO_LARGE}")
        return _decode(image, size, box, may_draft=image is not source)


def file_digest(path: str) -> bytes:
    """What identifies a file's content: the first half of its SHA-256."""
    with _failures_named(path), _open(path) as stream:
        return hashlib.file_digest(stream, "sha256").digest()[:16]


def halved(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    # An even size takes OpenCV's fast path.
    even = pixels[: max(1, height - height % 2), : max(1, width - width % 2)]
    return cv2.resize(even, (max(1, width // 2), max(1, height // 2)), interpolation=cv2.INTER_AREA)


def source_name(source: Source) -> str:
    return os.path.abspath(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else "the picture"


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def is_bystander(error: Exception) -> bool:
    """Whether the failure is of a file that never claimed to be a picture, such as a video or a sidecar."""
    return isinstance(error, NotAPictureError) and suffix(error.name) not in PICTURE_SUFFIXES


def _open(source: str | os.PathLike[str] | bytes) -> io.BufferedReader:
    if isinstance(source, bytes):
        return io.BufferedReader(io.BytesIO(source))  # type: ignore[arg-type]
    return open(os.path.expanduser(source), "rb")


@contextlib.contextmanager
def _failures_named(name: str) -> Iterator[None]:
    try:
        yield
    except (PictureError, UsageError):
        raise
    except Image.DecompressionBombError as error:
        raise PictureError(name, f"it has {_TOO_LARGE}") from error
    except MemoryError as error:
        raise PictureUnavailableError(name, "not enough memory to decode it") from error
    except IsADirectoryError as error:
        raise PictureUnavailableError(name, "it is a folder") from error
    except FileNotFoundError as error:
        raise PictureUnavailableError(name, "no such file; check the path") from error
    except Exception as error:  # decoders raise anything on damaged data
        if isinstance(error, OSError) and _is_read_error(error):
            raise PictureUnavailableError(name, str(error.strerror).lower()) from error
        raise PictureError(name, " ".join(str(error).split()) or "the data is damaged") from error


def _is_read_error(error: Exception) -> bool:
    """Decoders' own OSErrors have no errno, or EINVAL from seeking to an offset that the file gave them."""
    return getattr(error, "errno", None) not in (None, errno.EINVAL)


@functools.cache
def _register_heif() -> None:
    import pillow_heif

    pillow_heif.register_heif_opener()


def _identify(stream: io.BufferedReader, name: str) -> Image.Image:
    header = stream.peek(12)  # a pipe cannot go back
    if not header:
        raise NotAPictureError(name, "the file is empty")
    if _RAW_HEADER.match(header):
        return _raw_preview(stream, name)
    formats: tuple[str, ...] = _FORMATS
    if header[4:8] == b"ftyp":
        _register_heif()
        formats += ("HEIF",)
    try:
        image = Image.open(stream, formats=formats)
    except (OSError, ValueError, SyntaxError) as error:  # a text may start as a BMP or a PNM does
        if _is_read_error(error):
            raise
        is_odd_tiff = header.startswith((b"II*\0", b"MM\0*")) and not suffix(name).startswith(".tif")
        if is_odd_tiff or suffix(name) in RAW_SUFFIXES:
            return _raw_preview(stream, name)
        raise NotAPictureError(name, "not a picture in a known format, or its header is damaged") from None
    # Most RAW files pass for a TIFF of their own tiny thumbnail.
    if image.format == "TIFF" and (suffix(name) in RAW_SUFFIXES or _has_raw_tags(image)):
        return _raw_preview(stream, name)
    return image


def _has_raw_tags(image: Image.Image) -> bool:
    tags = image.getexif()
    is_cameras_preview = ExifTags.Base.Make in tags and tags.get(ExifTags.Base.NewSubfileType) == 1
    return ExifTags.Base.DNGVersion in tags or (is_cameras_preview and ExifTags.Base.SubIFDs in tags)


def _raw_preview(stream: BinaryIO, name: str) -> Image.Image:
    try:
        import rawpy
    except ImportError:
        raise PictureUnavailableError(name, missing_extra("raw", "camera RAW")) from None
    stream.seek(0)
    with rawpy.RawPy() as raw:
        raw.open_buffer(stream)
        try:
            preview = raw.extract_thumb().data
        except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
            return Image.fromarray(raw.postprocess(use_camera_wb=True))
        image = Image.open(io.BytesIO(preview)) if isinstance(preview, bytes) else Image.fromarray(preview)
        image.getexif().setdefault(ExifTags.Base.Orientation, _RAW_FLIP_TO_EXIF.get(raw.sizes.flip, 1))
        return image


def _from_array(array: np.ndarray) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise UsageError(f"an array of shape {array.shape} is no picture: give height × width (× 3 or 4, RGB)")
    return Image.fromarray(_to_8_bits(array))


def _to_8_bits(values: np.ndarray) -> np.ndarray:
    """Scale by the smallest usual range that holds the data: 12-bit scans come in 16-bit files."""
    if values.dtype == np.uint8:
        return values
    brightest = values[np.isfinite(values)].max(initial=0) if values.dtype.kind == "f" else values.max()
    if values.dtype.kind == "f" and brightest < 8:  # highlights may overshoot 1
        brightest = min(brightest, 1)
    white = next((full for full in (1, 255, 1023, 4095, 65535) if brightest <= full), brightest)
    scaled = np.nan_to_num(values * np.float32(255 / float(white)), copy=False)
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled).astype(np.uint8)


def _shrinkage(width: float, height: float, size: int) -> float:
    longer, shorter = max(width, height), min(width, height)
    # A panorama keeps a usable height, at up to three times the length.
    return min(1.0, max(size / longer, min(size / 3 / shorter, size * 3 / longer)))


def _decode(image: Image.Image, size: int, box: Box | None, may_draft: bool) -> Picture:
    width, height = image.size
    if box and not (len(box) == 4 and box[0] + 1 <= box[2] and box[1] + 1 <= box[3] and all(map(math.isfinite, box))):
        raise UsageError(f"the box {_box_text(box)} is empty: give X1,Y1,X2,Y2 with X1 < X2 and Y1 < Y2")
    shrinkage = _shrinkage(box[2] - box[0], box[3] - box[1], size) if box else _shrinkage(width, height, size)
    if may_draft:  # JPEG decodes at a fraction of its size; HEIF gives its thumbnail, if that is large enough
        image.draft(None, (math.ceil(width * shrinkage), math.ceil(height * shrinkage)))
    image.load()
    # Read after loading: TIFF and HEIF turn themselves upright, and drop the tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation)
    if orientation in _UPRIGHT:
        image = image.transpose(_UPRIGHT[orientation])
        width, height = (height, width) if orientation >= 5 else (width, height)

    if box is None:
        box = (0, 0, width, height)
    elif box[0] < 0 or box[1] < 0 or box[2] > width or box[3] > height:
        raise UsageError(f"the box {_box_text(box)} is outside the picture: keep it within 0,0,{width},{height}")
    else:
        across, down = image.width / width, image.height / height
        image = image.crop((box[0] * across, box[1] * down, box[2] * across, box[3] * down))
    target = max(1, round((box[2] - box[0]) * shrinkage)), max(1, round((box[3] - box[1]) * shrinkage))
    return Picture(_resized_rgb(image, target), (width, height), box)


def _box_text(box: Box) -> str:
    return ",".join(f"{edge:g}" for edge in box)


def _resized_rgb(image: Image.Image, target: tuple[int, int]) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion clips them
        values = np.asarray(image)
        clear = image.info.get("transparency")
        image = Image.fromarray(_to_8_bits(values))
        if clear is not None:
            image.putalpha(Image.fromarray(values != clear))
    mode = "RGBA" if image.has_transparency_data else "L" if image.mode in ("1", "L") else "RGB"
    if image.mode != mode:
        image = image.convert(mode)
    # Averaging whole blocks leaves a step under 2, where linear interpolation barely aliases.
    factor = max(1, image.width // target[0]), max(1, image.height // target[1])
    if factor != (1, 1):
        image = image.reduce(factor)
    if mode == "RGBA":
        image = _flattened(image)
    pixels = np.asarray(image)
    if image.size != target:
        pixels = cv2.resize(pixels, target, interpolation=cv2.INTER_LINEAR)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if mode == "L" else pixels


def _flattened(image: Image.Image) -> Image.Image:
    """Lay the picture on white as viewers do, or on black where white would hide most of its outline."""
    pixels = np.asarray(image)
    solid = (pixels[:, :, 3] > 127).astype(np.uint8)
    outline = pixels[solid > cv2.erode(solid, None)]
    is_white = 2 * np.count_nonzero(outline[:, :3].min(axis=1) >= 240) > len(outline)
    return Image.alpha_composite(Image.new("RGBA", image.size, "black" if is_white else "white"), image).convert("RGB")
