"""Keep the segments in step with the catalogue: seal new pictures, merge, and rebuild what is damaged.

FAISS loads only once a segment is opened or built, so a run that finds nothing to do starts quickly.
"""

from __future__ import annotations

import contextlib
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbir.store.catalogue import Catalogue, SegmentRow
from cbir.store.database import Database
from cbir.store.segment_files import SEGMENT_FILE, checksum, stamp

if TYPE_CHECKING:
    from cbir.store.segment import Segment
    from cbir.store.snapshot import Snapshot

# These bound the memory that building one segment takes.
MOST_PICTURES, MOST_FEATURES = 32_768, 16_000_000
_SMALL_FEATURES = 250_000  # below this a segment's fixed bytes matter, and rebuilding it is quick
_MERGE_RATIO = 4
_MOST_MASKED_SHARE = 0.1
_ALWAYS_CHECKED_FEATURES = 2_000_000


class _Span(NamedTuple):
    """The pictures whose ids come after `after`, up to `last`."""

    after: int
    last: int
    pictures: int
    features: int
    stale: bool
    """Whether its segment has to be written."""

    def joined(self, later: _Span) -> _Span | None:
        pictures, features = self.pictures + later.pictures, self.features + later.features
        fits = pictures <= MOST_PICTURES and features <= MOST_FEATURES
        return _Span(self.after, later.last, pictures, features, True) if fits else None


class Postings:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database = folder, database
        self._opened: dict[str, Segment] = {}

    def snapshot(self, catalogue: Catalogue) -> tuple[Snapshot, list[str]]:
        """Everything the catalogue holds, and the names of the damaged segments that it had to do without."""
        from cbir.store.segment import Segment
        from cbir.store.snapshot import Snapshot

        words, after = catalogue.get("words", 1), 0
        opened, damaged = {}, []
        for row in catalogue.segments():
            if row.name in self._opened:
                opened[row.name] = self._opened[row.name]
            elif self._is_sound(row, thorough=False):
                opened[row.name] = Segment.open(self._folder / row.name)
            else:
                damaged.append(row.name)
                opened[row.name] = Segment.build(catalogue.records(after, row.last_id), words)
            after = row.last_id
        self._opened = opened
        # Pictures that a running or interrupted writer has committed, but not yet sealed.
        unsealed = [Segment.build(catalogue.records(s.after, s.last), words) for s in _unsealed(catalogue, after)]
        segments = [*opened.values(), *unsealed] or [Segment.build([], words)]
        return Snapshot(segments, catalogue.masked_ids()), damaged

    def close(self) -> None:
        self._opened = {}

    def damaged(self, thorough: bool) -> list[str]:
        with self._database.reading() as catalogue:
            return [row.name for row in catalogue.segments() if not self._is_sound(row, thorough)]

    def settle(self, merge: bool = True, thorough: bool = False) -> None:
        """Give every picture a sound segment, and delete stray files. It needs the writer's lock.

        With `merge`, also leave few segments, and none with many masked pictures.
        """
        damaged = self.damaged(thorough) if merge else []
        with self._database.reading() as catalogue:
            spans: list[_Span] = []
            masked = catalogue.masked_ids()
            for row in catalogue.segments():
                after = spans[-1].last if spans else 0
                removed = int(np.count_nonzero((masked > after) & (masked <= row.last_id)))
                stale = row.name in damaged or (merge and removed > _MOST_MASKED_SHARE * row.pictures)
                spans.append(_Span(after, row.last_id, row.pictures - removed, row.features, stale))
            spans += _unsealed(catalogue, spans[-1].last if spans else 0)
        for span in _merged(spans) if merge else spans:
            if span.stale:
                self._rebuild(span.after, span.last)
                self.delete_strays()
        self.delete_strays()

    def delete_strays(self) -> None:
        with self._database.reading() as catalogue:
            named = {row.name for row in catalogue.segments()}
        for file in self._folder.glob("*.*"):
            if file.stem not in named and SEGMENT_FILE.fullmatch(file.name):
                with contextlib.suppress(PermissionError):  # Windows, while a reader has it mapped
                    file.unlink()

    def _is_sound(self, row: SegmentRow, thorough: bool) -> bool:
        """Reading a large segment whole would slow every start, so one that nothing has touched is trusted."""
        stem = self._folder / row.name
        try:
            trusted = not thorough and row.features > _ALWAYS_CHECKED_FEATURES and stamp(stem) == row.stamp
            return trusted or checksum(stem) == row.checksum
        except OSError:
            return False

    def _rebuild(self, after: int, last: int) -> None:
        from cbir.store.segment import Segment

        with self._database.reading() as catalogue:
            segment = Segment.build(catalogue.records(after, last), catalogue.get("words", 1))
        row = None
        if len(segment.summaries):
            stem = self._folder / secrets.token_hex(8)
            self._folder.mkdir(exist_ok=True)
            segment.write(stem)
            features = int(segment.summaries["features"].sum())
            row = SegmentRow(stem.name, last, len(segment.summaries), features, checksum(stem), stamp(stem))
        with self._database.writing() as catalogue:
            catalogue.replace_segments(after, last, row)


def _unsealed(catalogue: Catalogue, after: int) -> list[_Span]:
    """Spans, each small enough for one segment, over the pictures after this id."""
    spans: list[_Span] = []
    for id_, features in catalogue.feature_counts(after):
        picture = _Span(spans[-1].last if spans else after, id_, 1, features, True)
        joined = spans and spans[-1].joined(picture)
        spans[-1 if joined else len(spans) :] = [joined or picture]
    return spans


def _merged(spans: list[_Span]) -> list[_Span]:
    """Join a span to the one before unless that is much larger, so a picture is rewritten only a few times."""
    merged: list[_Span] = []
    for span in spans:
        while (
            merged
            and merged[-1].features <= max(_SMALL_FEATURES, _MERGE_RATIO * span.features)
            and (joined := merged[-1].joined(span))
        ):
            span = joined
            merged.pop()
        merged.append(span)
    return merged
