"""Which files and items pass a filter."""

import functools
import logging
import os
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from sqlalchemy import ColumnElement, Connection, and_, exists, func, or_, select

from cbir.core.dates import clock_time
from cbir.core.errors import UsageError
from cbir.core.filters import Filter
from cbir.core.interface import command
from cbir.store import keys
from cbir.store.edits import fact_hash
from cbir.store.schema import LEARN_DATE, facts, folders, pictures
from cbir.store.statements import integers

_VALUES_A_STATEMENT = 10_000
_DATES_A_FILE_CAN_HAVE = datetime(1971, 1, 1), datetime(2200, 1, 1)


def passing_heads(connection: Connection, wanted: Filter, roots: Sequence[str]) -> np.ndarray:
    """Their ids, in any order."""
    found = [_with_any(connection, name, values) for name, values in wanted.where]
    conditions = [or_(*(_within(connection, place, roots) for place in wanted.within))] if wanted.within else []
    if wanted.after is not None or wanted.before is not None:
        conditions.append(_dated(wanted))
        _warn_of_unknown_dates(connection)
    if conditions:
        found.append(integers(connection, select(pictures.c.id).where(*conditions))[:, 0])
    return functools.reduce(lambda some, others: some[np.isin(some, others)], found)


def _with_any(connection: Connection, name: str, values: Sequence[str]) -> np.ndarray:
    hashes, found = [fact_hash((name, value)) for value in values], [np.empty(0, np.int64)]
    for start in range(0, len(hashes), _VALUES_A_STATEMENT):
        statement = select(facts.c.picture_id).where(facts.c.hash.in_(hashes[start : start + _VALUES_A_STATEMENT]))
        found.append(integers(connection, statement)[:, 0])
    return np.concatenate(found)


def _within(connection: Connection, place: str, roots: Sequence[str]) -> ColumnElement[bool]:
    """A relative path is taken from here or, if nothing is indexed there, from each root."""
    for spellings in ({os.path.abspath(place), os.path.realpath(place)}, {os.path.join(root, place) for root in roots}):
        paths = list(map(os.path.normpath, spellings))
        starts = [os.fsencode(os.path.join(path, "")) for path in paths]
        # Whatever starts with a folder's path sorts between that and the same with its separator raised by one.
        inside = or_(False, *(and_(folders.c.path >= s, folders.c.path < s[:-1] + bytes([s[-1] + 1])) for s in starts))
        if connection.scalar(select(exists().where(inside))):
            return pictures.c.folder_id.in_(select(folders.c.id).where(inside))
        if files := keys.ids_of(connection, paths):
            return pictures.c.id.in_(files)
    raise UsageError(f"no indexed picture is in {place}: check the path against {command('cbir info')}")


def _dated(wanted: Filter) -> ColumnElement[bool]:
    """By the date taken or, where there is none, by the file's own."""
    tests = []
    if wanted.after is not None:
        tests.append(func.coalesce(pictures.c.taken >= wanted.after, pictures.c.modified >= _nanoseconds(wanted.after)))
    if wanted.before is not None:
        tests.append(func.coalesce(pictures.c.taken < wanted.before, pictures.c.modified < _nanoseconds(wanted.before)))
    return and_(*tests)


def _nanoseconds(clock_seconds: int) -> int:
    """When this machine's clock read so, as a file's date is counted."""
    first, last = _DATES_A_FILE_CAN_HAVE
    moment = min(clock_time(clock_seconds), last)
    return 10**9 * (max(clock_seconds, -(2**33)) if moment < first else int(moment.timestamp()))


def _warn_of_unknown_dates(connection: Connection) -> None:
    # An upgraded index learns them all in one run, so its first picture tells.
    if connection.scalar(select(pictures.c.to_do).order_by(pictures.c.id).limit(1)) == LEARN_DATE:
        logging.getLogger("cbir").warning(
            "The index has not yet read its pictures' dates, so the files' own are used: run %s.", command("cbir index")
        )
