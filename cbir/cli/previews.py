"""Seeing the results of a command: thumbnails in the terminal, and the options for them and for a page."""

import functools
import io
import itertools
import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbir.cli.terminal import printable
from cbir.core.errors import PictureError

if TYPE_CHECKING:
    from cbir.api.index import Index
    from cbir.classify.finding import Sighting
    from cbir.search.results import Result

Html = Annotated[
    Path | None, typer.Option("--html", metavar="FILE", help="Also write the results as a web page.", readable=False)
]
NoThumbnails = Annotated[bool, typer.Option("--no-thumbnails", help="Draw no pictures in the terminal.")]

_COLUMNS, _ROWS = 18, 6


def print_thumbnails(labels: Sequence[str], found: Sequence[Result | Sighting], index: Index) -> None:
    """Draw the pictures side by side, where stdout is a terminal that can. Otherwise it prints nothing."""
    if not sys.stdout.isatty() or not (drawing := _drawing_class()):
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from cbir.report.answers import shown

    console = Console()
    images = [_thumbnail(drawing, shown(each, index.store.catalogue), each.region) for each in found]
    drawn = [(label, image) for label, image in zip(labels, images, strict=True) if image]
    across = max(1, console.width // (_COLUMNS + 2))
    for some in itertools.batched(drawn, across, strict=False):
        captions, row = zip(*some, strict=True)
        strip = Table.grid(padding=(0, 2))
        for _ in captions:
            strip.add_column(width=_COLUMNS, no_wrap=True)
        strip.add_row(*(Text(printable(label), "dim") for label in captions))
        strip.add_row(*row)
        console.print(strip)


def _thumbnail(drawing: Any, source: Any, region: Sequence[Sequence[float]] | None) -> Any:
    import numpy as np
    from PIL import Image, ImageDraw

    from cbir.media.thumbnails import Thumbnail, thumbnail

    try:
        picture = source if source is None or isinstance(source, Thumbnail) else thumbnail(source)
    except PictureError:
        return None
    if picture is None:
        return None
    image = Image.open(io.BytesIO(picture.jpeg))
    if region:
        corners = np.multiply(region, np.divide(image.size, picture.size))
        ImageDraw.Draw(image).polygon(corners.ravel().tolist(), outline="gold", width=4)
    # A cell is about twice as high as it is wide.
    zoom = min(_COLUMNS / image.width, 2 * _ROWS / image.height)
    return drawing(image, max(1, round(image.width * zoom)), max(1, round(image.height * zoom / 2)))


@functools.cache
def _drawing_class() -> Any:
    """Sixel or Kitty graphics if the terminal says it has them, else coloured half blocks, else None."""
    from rich.console import Console

    console = Console()
    if console.no_color or console.color_system not in ("256", "truecolor") or not all(os.get_terminal_size(1)):
        return None
    if os.name == "posix":
        try:
            if os.tcgetpgrp(1) != os.getpgrp():  # asking the terminal would stop a job in the background
                return None
            os.dup2(os.open("/dev/tty", os.O_RDWR), 0)  # it answers on stdin, which may have been a pipe
        except OSError:
            return None
    logging.getLogger("textual_image").setLevel(logging.ERROR)
    from textual_image.renderable import Image

    return Image
