"""One self-contained HTML page, made of sections. All text is escaped, and the page runs no script.

write_page("found.html", "Horses", [Cards([Card(path, score=0.9)]), Table(["Pictures"], [[120]])])
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.core.places import Excerpt
from cbir.core.types import PathName
from cbir.media.thumbnails import Thumbnail, data_url, thumbnail
from cbir.report.files import check_page, write_html
from cbir.search.results import confidence_words
from cbir.workers.batch import BatchReader


@dataclass(frozen=True)
class Card:
    """A thumbnail with its caption. A picture that cannot be read gets a placeholder."""

    picture: str | Excerpt | bytes | Thumbnail | None
    """A file or a part of one, which the card links to; a file's content; a thumbnail; or None for no pixels."""
    caption: str = ""
    """By default, the file's name."""
    score: float | None = None
    outlines: Sequence[Sequence[Sequence[float]]] = ()
    """The corners of each area to outline, in pixels of the original, upright picture."""
    details: str = ""
    badge: str = ""
    """A word or two that mark the card out, such as "Verified"."""
    is_warning: bool = False
    """Whether the badge calls for care."""
    confidence: float | None = None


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
    terms: Mapping[str, str] = field(default_factory=dict)
    """What its headers mean."""


@dataclass(frozen=True)
class Plot:
    panels: Sequence[bytes]
    """PNGs, which lie side by side or, on a phone, one below the other."""
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class Note:
    note: str
    title: str = ""
    command: str = ""
    """One to type, set apart after the note."""


@dataclass(frozen=True)
class Terms:
    terms: Mapping[str, str]
    title: str = ""
    note: str = ""


Section = Cards | Table | Plot | Note | Terms


def write_page(
    path: PathName, title: str, sections: Sequence[Section], subtitle: str = "", reader: BatchReader | None = None
) -> None:
    check_page(Path(path))
    cards = [card for s in sections if isinstance(s, Cards) for card in (s.lead, *s.cards) if card]
    pictures = list(dict.fromkeys(c.picture for c in cards if c.picture and not isinstance(c.picture, Thumbnail)))
    outcomes = (reader or BatchReader()).outcomes(thumbnail, pictures, "Drawing")
    thumbnails: dict[object, Thumbnail | str] = {
        card.picture: card.picture for card in cards if isinstance(card.picture, Thumbnail)
    }
    thumbnails |= {None: "No thumbnail"} | {picture: _or_placeholder(outcome) for picture, outcome in outcomes}
    write_html(Path(path), _template().render(title=title, subtitle=subtitle, sections=sections, thumbnails=thumbnails))


def _or_placeholder(outcome: Thumbnail | PictureError) -> Thumbnail | str:
    if isinstance(outcome, PictureError):
        return "Offline" if isinstance(outcome, PictureUnavailableError) else "Unreadable"
    return outcome


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("cbir.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "data_url": data_url,
        "file_url": lambda path: Path(path).absolute().as_uri(),
        "path": lambda picture: (
            picture.path if isinstance(picture, Excerpt) else picture if isinstance(picture, str) else ""
        ),
        "file_name": os.path.basename,
        "confidence_words": confidence_words,
        "kind": lambda section: type(section).__name__,
    }
    return environment.get_template("page.html")
