"""Keep the segments in step with the catalogue: seal new pictures, merge, and rebuild what is damaged.

A compact index stores no segments: each reader builds them in memory, as it does for any unsealed pictures.
FAISS loads only once a segment is opened or built, so a run that finds nothing to do starts quickly.
"""

import contextlib
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from cbir.store.catalogue import Catalogue
from cbir.store.database import Database
from cbir.store.rows import LARGEST_ID, SegmentRow
from cbir.store.segment_files import FEWEST_QUANTISED, SEGMENT_FILE, checksum, segment_files, stamp

if TYPE_CHECKING:
    from cbir.store.segment import Segment
    from cbir.store.snapshot import Snapshot

# These bound the memory that building one segment takes.
MOST_PICTURES, MOST_FEATURES = 65_536, 16_000_000
_SMALL_FEATURES = 250_000  # below this a segment's fixed bytes matter, and rebuilding it is quick
_SMALL_IN_MEMORY = 4000
_MOST_UNSEALED_PICTURES = 1000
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


class _Built(NamedTuple):
    """A segment in memory."""

    span: _Span
    segment: Segment
    fingerprints: np.ndarray


class Postings:
    def __init__(self, folder: Path, database: Database) -> None:
        self._folder, self._database, self._catalogue = folder, database, Catalogue(database)
        self._opened: dict[str, Segment] = {}
        self._in_memory: list[_Built] = []
        self._built_with: object = None

    def snapshot(self) -> tuple[Snapshot, bool]:
        """Everything the catalogue holds, and whether that had to do without a damaged segment."""
        from cbir.store.snapshot import Snapshot

        opened, is_damaged, after = {}, False, 0
        with self._database.reading():
            for row in self._catalogue.segments():
                segment = self._opened.get(row.name) or self._open(row, thorough=False)
                is_damaged |= segment is None
                opened[row.name] = segment or self._build(after, row.last_id)
                after = row.last_id
            self._opened = opened
            in_memory, removed = self._build_unsealed(after)
            segments = [*opened.values(), *in_memory] or [self._build(0, 0)]
            return Snapshot(segments, np.concatenate([self._catalogue.masked_ids(), *removed])), is_damaged

    def close(self) -> None:
        self._opened, self._in_memory = {}, []

    def damaged(self, thorough: bool) -> list[str]:
        """The names of the segments that have changed since they were written or, if `thorough`, do not open."""
        with self._database.reading():
            rows = self._catalogue.segments()
            if thorough:
                return [row.name for row in rows if self._open(row, thorough) is None]
            return [row.name for row in rows if not self._is_unchanged(row, thorough)]

    def settle(self, merge: bool = True, thorough: bool = False) -> None:
        """Give every picture a sound segment, and delete stray files. It needs the writer's lock.

        With `merge`, also leave few segments, and none with many masked pictures.
        """
        self.delete_strays()  # first, as they may be what fills the disk
        if (encoding := self._catalogue.encoding()) and encoding.is_compact:
            return
        damaged = self.damaged(thorough) if merge else []
        spans: list[_Span] = []
        masked, after = self._catalogue.masked_ids(), 0
        for row in self._catalogue.segments():
            removed = int(np.count_nonzero((masked > after) & (masked <= row.last_id)))
            is_outdated = removed > _MOST_MASKED_SHARE * row.pictures or self._lacks_scan(row)
            stale = row.name in damaged or (merge and is_outdated)
            if merge and not stale and row.features > _ALWAYS_CHECKED_FEATURES:
                self._restamp(row)
            spans.append(_Span(after, row.last_id, row.pictures - removed, row.features, stale))
            after = row.last_id
        spans += _spans(self._catalogue.fingerprints(after), after)
        for span in _merged(spans, _SMALL_FEATURES) if merge else spans:
            if span.stale:
                try:
                    self._seal(span.after, span.last)
                finally:
                    self.delete_strays()

    def settle_if_due(self) -> None:
        """For a writer of one picture at a time. Until then, each reader builds the latest ones for itself."""
        with self._database.reading():
            encoding, rows = self._catalogue.encoding(), self._catalogue.segments()
            if encoding is None or encoding.is_compact:
                return
            pictures, features, masked = self._catalogue.backlog(rows[-1].last_id if rows else 0)
        are_many_masked = masked > _MOST_MASKED_SHARE * sum(row.pictures for row in rows)
        if features > _SMALL_FEATURES or pictures > _MOST_UNSEALED_PICTURES or are_many_masked:
            self.settle()

    def delete_strays(self) -> None:
        named = {row.name for row in self._catalogue.segments()}
        for file in self._folder.glob("*.*"):
            if file.stem not in named and SEGMENT_FILE.fullmatch(file.name):
                with contextlib.suppress(PermissionError):  # Windows, while a reader has it mapped
                    file.unlink()

    def _lacks_scan(self, row: SegmentRow) -> bool:
        """As the segments of format 0001 do. They can be searched all the same, only more slowly."""
        return row.pictures >= FEWEST_QUANTISED and not segment_files(self._folder / row.name)[2].exists()

    def _restamp(self, row: SegmentRow) -> None:
        """For a sound segment. Once an index has been copied, every start would otherwise read it whole."""
        if (now := stamp(self._folder / row.name)) != row.stamp:
            self._catalogue.restamp(row.name, now)

    def _is_unchanged(self, row: SegmentRow, thorough: bool) -> bool:
        """Reading a large segment whole would slow every start, so one that nothing has touched is trusted."""
        stem = self._folder / row.name
        try:
            trusted = not thorough and row.features > _ALWAYS_CHECKED_FEATURES and stamp(stem) == row.stamp
            return trusted or checksum(stem) == row.checksum
        except OSError:
            return False

    def _open(self, row: SegmentRow, thorough: bool) -> Segment | None:
        """None if it is damaged. A checksum does not show that a file was whole when it was taken."""
        from cbir.store.segment import Segment

        encoding = self._catalogue.encoding()
        if encoding and self._is_unchanged(row, thorough):
            with contextlib.suppress(OSError, RuntimeError, ValueError, EOFError):
                segment = Segment.open(self._folder / row.name, encoding.dimensions)
                if segment.list_lengths.sum() == row.features and len(segment.summaries) == row.pictures:
                    return segment
        return None

    def _build(self, after: int, last: int) -> Segment:
        from cbir.store.segment import Segment

        with self._database.reading():
            encoding = self._catalogue.encoding()
            words, dimensions = (encoding.words, encoding.dimensions) if encoding else (1, {})
            return Segment.build(self._catalogue.records(after, last), words, dimensions)

    def _build_unsealed(self, after: int) -> tuple[list[Segment], list[np.ndarray]]:
        """Segments in memory for the pictures after this id, and the removed ids that those still hold.

        Those that were built before are kept while they are nearly whole, so that one new picture costs little.
        """
        built_with, now = (
            (self._catalogue.settings(), self._catalogue.encoding(), after),
            self._catalogue.fingerprints(after),
        )
        spans, kept = [], {}
        for built in self._in_memory if built_with == self._built_with else ():
            present = _between(now, built.span.after, built.span.last)
            left = built.fingerprints[np.isin(built.fingerprints[:, 0], present[:, 0])]
            if np.array_equal(left, present) and len(left) >= (1 - _MOST_MASKED_SHARE) * len(built.fingerprints):
                kept[built.span] = built
                spans.append(built.span)
            else:
                spans += _spans(present, built.span.after)
            after = built.span.last
        self._in_memory = []  # so that the stale ones are freed first
        self._in_memory = [
            kept.get(span) or _Built(span, self._build(span.after, span.last), _between(now, span.after, span.last))
            for span in _merged(spans + _spans(_between(now, after, LARGEST_ID), after), _SMALL_IN_MEMORY)
        ]
        self._built_with = built_with
        removed = [np.setdiff1d(built.fingerprints[:, 0], now[:, 0], assume_unique=True) for built in kept.values()]
        return [built.segment for built in self._in_memory], removed

    def _seal(self, after: int, last: int) -> None:
        """Nothing reads a segment's files until the catalogue names them."""
        segment, row = self._build(after, last), None
        if len(segment.summaries):
            stem = self._folder / secrets.token_hex(8)
            self._folder.mkdir(exist_ok=True)
            segment.write(stem)
            features = int(segment.summaries["features"].sum())
            row = SegmentRow(stem.name, last, len(segment.summaries), features, checksum(stem), stamp(stem))
        self._catalogue.replace_segments(after, last, row)
        if self._catalogue.totals().pictures > MOST_PICTURES:
            self._catalogue.index_sizes()


def _between(fingerprints: np.ndarray, after: int, last: int) -> np.ndarray:
    return fingerprints[slice(*np.searchsorted(fingerprints[:, 0], (after, last), side="right"))]


def _spans(fingerprints: np.ndarray, after: int) -> list[_Span]:
    """Over these pictures, whose ids come after this one. Each is small enough for one segment."""
    spans: list[_Span] = []
    for id_, features, _ in fingerprints.tolist():
        picture = _Span(spans[-1].last if spans else after, id_, 1, features, True)
        if spans and (joined := spans[-1].joined(picture)):
            spans[-1] = joined
        else:
            spans.append(picture)
    return spans


def _merged(spans: list[_Span], small: int) -> list[_Span]:
    """Join a span to the one before unless that is much larger, so a picture is rewritten only a few times."""
    merged: list[_Span] = []
    for span in spans:
        while (
            merged
            and merged[-1].features <= max(small, _MERGE_RATIO * span.features)
            and (joined := merged[-1].joined(span))
        ):
            span = joined
            merged.pop()
        merged.append(span)
    return merged
