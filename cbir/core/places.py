"""What a picture is a part of, and where in that it lies."""

import os
from typing import NamedTuple


class Item(NamedTuple):
    """A picture that a program stored under its own key. Its key never clashes with a file's path."""

    key: str


class Place(NamedTuple):
    """Within a file or an item. A plain picture has none of these."""

    page: int | None = None
    """From 1."""
    time: float | None = None
    """In seconds, to the millisecond."""
    tile: tuple[int, int, int, int] | None = None
    """Its edges, in pixels of the picture or the page."""


WHOLE = Place()


class Excerpt(NamedTuple):
    """One page of a document, or one moment of a video, as a source of pixels."""

    path: str
    page: int | None = None
    time: float | None = None


class Located:
    """Mixed into whatever stands for an indexed picture."""

    path: str | None
    key: str | None
    page: int | None
    time: float | None

    @property
    def source(self) -> str | Excerpt | None:
        """Where its pixels are. An item's are not kept."""
        return source_of(self.path, self.page, self.time)

    @property
    def title(self) -> str:
        """Its file's name or its key, with its page or its time."""
        return f"{os.path.basename(self.path or '') or self.key}{self.place_text}"

    @property
    def place_text(self) -> str:
        if self.time is not None:
            minutes, tenths = divmod(round(self.time * 10), 600)
            clock = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
            return f" at {clock}:{tenths / 10:04.1f}"
        return "" if self.page is None else f", page {self.page}"


def source_of(path: str | None, page: int | None, time: float | None) -> str | Excerpt | None:
    if not path:
        return None
    return path if page is None and time is None else Excerpt(path, page, time)
