"""One self-contained HTML page, made of sections. All text is escaped, and the page runs no script.

write_page("found.html", "Horses", [Cards([Card(path, score=0.9)]), Table(["Pictures"], [[120]])])
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.core.types import PathName
from cbir.report.files import check_file, starts_with
from cbir.report.thumbnails import Thumbnail, data_url, thumbnail
from cbir.workers.pool import core_count


@dataclass(frozen=True)
class Card:
    """A thumbnail with its caption. A picture that cannot be read gets a placeholder."""

    picture: str | bytes
    """A path, which the card links to, or a file's content."""
    caption: str = ""
    """By default, the file's name."""
    score: float | None = None
    region: Sequence[Sequence[float]] | None = None
    """The corners to outline, in pixels of the original, upright picture."""
    details: str = ""
    badge: str = ""
    """A word or two that mark the card out, such as "Verified"."""


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]
    title: str = ""
    note: str = ""
    lead: Card | None = None
    """Set apart before the others, as a query is."""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    title: str = ""
    note: str = ""
    right: Sequence[int] = ()
    """The columns to align right."""
    marked: int | None = None
    """A row to highlight."""


@dataclass(frozen=True)
class Plot:
    png: bytes
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class Note:
    note: str
    title: str = ""


Section = Cards | Table | Plot | Note


def check_destination(path: PathName) -> None:
    """Refuse a path where a page cannot go, or would replace anything but a page. Call it before a long job."""
    check_file(Path(path), "page", starts_with(b"<!doctype html", b"<html"))


def write_page(path: PathName, title: str, sections: Sequence[Section], subtitle: str = "") -> None:
    check_destination(path)
    cards = [card for s in sections if isinstance(s, Cards) for card in (s.lead, *s.cards) if card]
    pictures = list(dict.fromkeys(card.picture for card in cards))
    with ThreadPoolExecutor(core_count()) as threads:
        thumbnails = dict(zip(pictures, threads.map(_thumbnail_or_reason, pictures), strict=True))
    page = _template().render(title=title, subtitle=subtitle, sections=sections, thumbnails=thumbnails)
    Path(path).write_text(page, "utf-8", errors="backslashreplace")  # a file name may hold any byte


def _thumbnail_or_reason(picture: str | bytes) -> Thumbnail | str:
    try:
        return thumbnail(picture)
    except PictureError as error:
        return "Offline" if isinstance(error, PictureUnavailableError) else "Unreadable"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbir.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "data_url": data_url,
        "file_url": lambda path: Path(path).absolute().as_uri(),
        "file_name": os.path.basename,
        "kind": lambda section: type(section).__name__,
    }
    return environment.get_template("page.html")
