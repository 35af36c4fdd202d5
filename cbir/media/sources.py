"""Open any source: as its first picture, one page or moment, or all that an index keeps of it."""

import contextlib
import io
import itertools
import os
from collections.abc import Callable, Generator, Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image

from cbir.core.arguments import as_path
from cbir.core.errors import NonImageError, UnreadableError, UsageError
from cbir.core.places import WHOLE, Excerpt, Place
from cbir.media import animation, pdf, video
from cbir.media.files import failures_named
from cbir.media.formats import is_surely_a_picture, read_frames, read_pages
from cbir.media.frame import Frame, frame_of
from cbir.media.limits import require_within_limit
from cbir.media.pixels import image_from_array
from cbir.media.suffixes import OPTIONAL_SUFFIXES, PDF_SUFFIXES, VIDEO_SUFFIXES, suffix

Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray | Excerpt


@contextlib.contextmanager
def open_frame(source: Source) -> Iterator[Frame]:
    """An excerpt, or else the first picture. Within the block, any failure to decode it becomes a PictureError."""
    place = Place(source.page, source.time) if isinstance(source, Excerpt) else WHOLE
    with _opened(source, place, pdfs=True, videos=True) as frames:
        if (frame := next(frames, None)) is None:
            raise UnreadableError(f"it has no page {place.page}")
        yield frame


def open_parts(source: Source, pdfs: bool, videos: bool) -> contextlib.AbstractContextManager[Iterator[Frame]]:
    """Every page, or a video's sampled frames. Without `videos`, an animation gives its first frame."""
    return _opened(source, None, pdfs, videos)


@contextlib.contextmanager
def open_frames(source: str | bytes) -> Iterator[Iterator[Image.Image]]:
    """Every page or frame of a picture file, as it is stored."""
    name = source_name(source)
    with failures_named(name), _stream(source, name) as stream:
        yield read_frames(stream, name)


def source_name(source: Source) -> str:
    source = source.path if isinstance(source, Excerpt) else source
    return os.path.abspath(as_path(source)) if isinstance(source, str | os.PathLike) else "the picture"


@contextlib.contextmanager
def _opened(source: Source, only: Place | None, pdfs: bool, videos: bool) -> Iterator[Iterator[Frame]]:
    name = source_name(source)
    with failures_named(name):
        if isinstance(source, np.ndarray | Image.Image):
            image = image_from_array(checked_array(source)) if isinstance(source, np.ndarray) else source
            require_within_limit(*image.size)
            yield iter([frame_of(image, is_callers=image is source)])
            return
        with _stream(source, name) as stream, contextlib.closing(_frames(stream, name, only, pdfs, videos)) as frames:
            yield frames


@contextlib.contextmanager
def _stream(source: Source, name: str) -> Iterator[BinaryIO]:
    if isinstance(source, bytes):
        yield io.BytesIO(source)
    elif isinstance(source, str | os.PathLike | Excerpt):
        with open(name, "rb") as stream:
            yield stream if stream.seekable() else io.BytesIO(stream.read())
    else:
        raise UsageError(f"a {type(source).__name__} is no picture: give a path, bytes, a PIL image or an array")


def _frames(stream: BinaryIO, name: str, only: Place | None, pdfs: bool, videos: bool) -> Generator[Frame]:
    if suffix(name) in OPTIONAL_SUFFIXES and not is_surely_a_picture(stream):
        if suffix(name) in PDF_SUFFIXES and pdfs:
            yield from pdf.pages(stream, name, only and (only.page or 1))
        elif suffix(name) in VIDEO_SUFFIXES and videos:
            yield from video.frames(stream, name, only and (only.time or 0.0))
        else:
            raise NonImageError(name, "the index has not been asked to read such files")
    elif (pages := read_pages(stream, name)) is not None:
        yield from _numbered(pages, only)
    elif only.time if only else videos:
        yield from animation.frames(read_frames(stream, name), only and only.time)
    else:
        yield frame_of(next(read_frames(stream, name)))


def _numbered(pages: Iterator[Callable[[], Image.Image]], only: Place | None) -> Iterator[Frame]:
    """A file of one page is a plain picture, with no number."""
    if only is not None:
        number = only.page or 1
        yield from (frame_of(decode()) for decode in itertools.islice(pages, number - 1, number))
        return
    first = list(itertools.islice(pages, 2))
    for number, decode in enumerate(itertools.chain(first, pages), start=1):
        image = decode()
        require_within_limit(*image.size)
        yield frame_of(image, Place(number) if len(first) > 1 else WHOLE)


def checked_array(array: np.ndarray) -> np.ndarray:
    if array.size == 0 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,), (4,)):
        raise UsageError(f"an array of shape {array.shape} is no picture: give height × width (× 3 or 4, RGB)")
    if array.dtype.kind not in "buif":
        raise UsageError(f"an array of {array.dtype} is no picture: give real numbers")
    return array
