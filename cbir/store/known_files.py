"""What the catalogue knows of the files at some places, read without going through those elsewhere."""

import collections
import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import Select, func, select

from cbir.media.files import Stat
from cbir.media.paths import enclosing
from cbir.store import keys, rows
from cbir.store.database import Database
from cbir.store.rows import Skip
from cbir.store.schema import ITEM_FOLDER, folders, pictures, skipped
from cbir.store.statements import among, in_parts

IS_FILE = pictures.c.folder_id.is_not(None) & folders.c.path.is_distinct_from(ITEM_FOLDER)

# An outer join, so that a picture whose folder is lost is reported as damage and does not just vanish.
_KEYED = pictures.outerjoin(folders, pictures.c.folder_id == folders.c.id)
_STATS = select(folders.c.path, *pictures.c["name", "bytes", "modified", "changed"]).select_from(_KEYED).where(IS_FILE)
_COUNTS = select(folders.c.path, func.count()).select_from(_KEYED).where(IS_FILE).group_by(pictures.c.folder_id)
_ROWS_A_READ = 1000
_MOST_PLACES = 200  # with more, reading everything once is quicker


class KnownFiles:
    """`places` are files and folders. None stands for everywhere."""

    def __init__(self, database: Database) -> None:
        self._reading = database.reading

    def stats(self, places: Collection[str] | None = None) -> dict[str, Stat]:
        """Each indexed file's stat by path: all that a rescan needs of those that have not changed."""
        return dict(self.each_stat(places))

    def each_stat(self, places: Collection[str] | None) -> Iterator[tuple[str, Stat]]:
        """As `stats`, without holding them all. A file in two of the places may come twice."""
        with self._reading() as connection:
            if places is None or len(places) > _MOST_PLACES:
                everything = _read_stats(connection.execute(_STATS))
                yield from (found for found in everything if places is None or enclosing(found[0], places))
                return
            yield from _read_stats(
                in_parts(connection, _STATS.where(among(pictures.c.id)), keys.ids_of(connection, places))
            )
            for place in places:
                inside = _STATS.where(keys.below(folders.c.path, place))
                for some in connection.execute(inside).partitions(_ROWS_A_READ):
                    yield from _read_stats(some)

    def skips(self, places: Collection[str] | None = None) -> dict[str, Skip]:
        if places is None or len(places) > _MOST_PLACES:
            found = self._skips(select(skipped))
            return {skip.path: skip for skip in found if places is None or enclosing(skip.path, places)}
        each = ((skipped.c.path == os.fsencode(place)) | keys.below(skipped.c.path, place) for place in places)
        return {skip.path: skip for is_there in each for skip in self._skips(select(skipped).where(is_there))}

    def unreadable(self) -> list[Skip]:
        """The skipped files that claimed to be pictures."""
        return self._skips(select(skipped).where(skipped.c.reason.is_not(None)))

    def skip_count(self) -> int:
        with self._reading() as connection:
            return connection.scalar(select(func.count()).select_from(skipped)) or 0

    def counts_by_root(self, roots: Collection[str]) -> collections.Counter[str | None]:
        """How many indexed files lie in each folder among the roots, and not in an inner one."""
        counts = collections.Counter[str | None]()
        with self._reading() as connection:
            for folder, count in connection.execute(_COUNTS):
                counts[enclosing(os.path.dirname(rows.read_path(folder)), roots)] += count
        return counts

    def _skips(self, statement: Select[Any]) -> list[Skip]:
        with self._reading() as connection:
            return list(map(rows.read_skip, connection.execute(statement).all()))


def _read_stats(found: Iterable[Any]) -> Iterator[tuple[str, Stat]]:
    return (
        (rows.read_key(folder, name), Stat(size, modified, changed)) for folder, name, size, modified, changed in found
    )
