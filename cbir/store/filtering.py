"""Which files and items pass a filter."""

import functools
import logging
import os
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from cbir.core.dates import clock_time
from cbir.core.errors import UsageError
from cbir.core.filters import Filter
from cbir.core.interface import command
from cbir.media.paths import real_paths
from cbir.store import keys
from cbir.store.edits import fact_hash
from cbir.store.schema import LEARN_DATE, facts, folders, pictures
from cbir.store.statements import integers

_VALUES_A_STATEMENT = 10_000
_DATES_WITH_A_TIME_ZONE = datetime(1971, 1, 1), datetime(2200, 1, 1)


def passing_heads(connection: Connection, wanted: Filter, roots: Sequence[str], dates: np.ndarray | None) -> np.ndarray:
    """Their ids, in any order. `dates` are those of `read_dates`, if the filter has any."""
    found = [_with_any(connection, name, values) for name, values in wanted.where]
    if wanted.within:
        in_any = or_(*(_within(connection, place, roots) for place in wanted.within))
        found.append(integers(connection, select(pictures.c.id).where(in_any))[:, 0])
    if dates is not None:
        found.append(_dated(dates, wanted))
    return functools.reduce(lambda some, others: some[np.isin(some, others)], found)


def read_dates(connection: Connection) -> np.ndarray:
    """A row for each head: its id, its date in seconds, and whether that is only its file's."""
    # An upgraded index learns them all in one run, so its first picture tells.
    if connection.scalar(select(pictures.c.to_do).order_by(pictures.c.id).limit(1)) == LEARN_DATE:
        logging.getLogger("cbir").warning(
            "The index has not yet read its pictures' dates, so the files' own are used: run %s.", command("cbir index")
        )
    seconds = func.coalesce(pictures.c.taken, pictures.c.modified // 10**9)
    statement = select(pictures.c.id, seconds, pictures.c.taken.is_(None)).where(pictures.c.name.is_not(None))
    return integers(connection, statement)


def _with_any(connection: Connection, name: str, values: Sequence[str]) -> np.ndarray:
    hashes, found = [fact_hash((name, value)) for value in values], [np.empty(0, np.int64)]
    for start in range(0, len(hashes), _VALUES_A_STATEMENT):
        statement = select(facts.c.picture_id).where(facts.c.hash.in_(hashes[start : start + _VALUES_A_STATEMENT]))
        found.append(integers(connection, statement)[:, 0])
    return np.concatenate(found)


def _within(connection: Connection, place: str, roots: Sequence[str]) -> ColumnElement[bool]:
    """A relative path is taken from here or, if nothing is indexed there, from each root."""
    for spellings in ({os.path.abspath(place), *real_paths([place])}, {os.path.join(root, place) for root in roots}):
        paths = list(map(os.path.normpath, spellings))
        in_any = or_(False, *(keys.below(folders.c.path, path) for path in paths))
        if connection.scalar(select(exists().where(in_any))):
            return pictures.c.folder_id.in_(select(folders.c.id).where(in_any))
        if files := keys.ids_of(connection, paths):
            return pictures.c.id.in_(files)
    raise UsageError(f"no indexed picture is in {place}: check the path against {command('cbir info')}")


def _dated(dates: np.ndarray, wanted: Filter) -> np.ndarray:
    ids, seconds, is_files = dates.T
    passes = np.ones(len(ids), bool)
    for bound, compare in ((wanted.after, np.greater_equal), (wanted.before, np.less)):
        if bound is not None:
            passes &= compare(seconds, np.where(is_files, _timestamp(bound), bound))
    return ids[passes]


def _timestamp(clock_seconds: int) -> int:
    """When this machine's clock read so, as a file's date is counted."""
    moment, (first, last) = clock_time(clock_seconds), _DATES_WITH_A_TIME_ZONE
    return int(moment.timestamp()) if first < moment < last else clock_seconds
