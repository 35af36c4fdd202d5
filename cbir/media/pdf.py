"""PDF pages, drawn by PDFium. A page's pixels are those that it has at 300 dots an inch."""

import threading
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from cbir.core.errors import PictureUnavailableError, UnreadableError, missing_extra
from cbir.core.places import Place
from cbir.media.frame import Decoded, Frame
from cbir.media.limits import require_few_enough, require_within_limit

_PIXELS_A_POINT = 300 / 72
_OVERSAMPLING = 2  # text that is drawn small is snapped to whole pixels, and so looks unlike a photo of it

_pdfium = threading.RLock()  # it is not thread-safe


def pages(stream: BinaryIO, name: str, only: int | None) -> Iterator[Frame]:
    """All of them, or the one with this number."""
    try:
        import pypdfium2
    except ImportError:
        raise PictureUnavailableError(name, missing_extra("pdf", "PDF")) from None
    with _pdfium:
        try:
            document = pypdfium2.PdfDocument(stream)
        except pypdfium2.PdfiumError as error:
            is_locked = "password" in str(error).lower() or "security" in str(error).lower()
            raise UnreadableError(
                "it is encrypted, and needs a password" if is_locked else "not a PDF, or it is damaged"
            ) from None
        try:
            require_few_enough(len(document))
            for number in range(1, len(document) + 1):
                if only in (None, number):
                    width, height = (max(1, round(s * _PIXELS_A_POINT)) for s in document.get_page_size(number - 1))
                    draw = partial(_draw, document, number, (width, height))
                    yield Frame((width, height), draw, lambda: None, Place(number))
        finally:
            document.close()


def _draw(document: Any, number: int, size: tuple[int, int], shrinkage: float) -> Decoded:
    zoom = min(1, _OVERSAMPLING * shrinkage)
    require_within_limit(round(size[0] * zoom), round(size[1] * zoom))
    page = document[number - 1]
    try:
        bitmap = page.render(_PIXELS_A_POINT * zoom, rev_byteorder=True)
        image = bitmap.to_pil().convert("RGB")  # a copy, which outlives PDFium's own
        bitmap.close()
        return image, size
    finally:
        page.close()
