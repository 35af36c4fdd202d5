"""SQLite's failures in plain words. A mistake in a statement is left as it is: it is no fault of the index."""

import contextlib
import json
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from cbir.core.errors import CbirError, DamagedIndexError, IndexBusyError
from cbir.store.schema import CorruptDataError

_UNUSABLE = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN)


def damaged(path: Path, symptom: str) -> DamagedIndexError:
    return DamagedIndexError(
        f"the catalogue {path} is damaged ({' '.join(symptom.split())}): restore it from a backup, "
        "or move the index folder away and index again"
    )


@contextlib.contextmanager
def explained(path: Path, find_fault: Callable[[], str | None]) -> Iterator[None]:
    """`find_fault` examines the file, and is called for an error that damage may or may not have caused."""
    try:
        yield
    except CorruptDataError as corrupt:
        raise damaged(path, str(corrupt)) from corrupt
    except (json.JSONDecodeError, UnicodeDecodeError) as garbled:
        raise damaged(path, "some of its text cannot be read") from garbled
    except (DBAPIError, sqlite3.Error) as wrapped:
        error = getattr(wrapped, "orig", wrapped)
        extended_code, folder = getattr(error, "sqlite_errorcode", 0), path.parent
        code = extended_code & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise IndexBusyError(f"the index in {folder} is busy: try again later") from wrapped
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or "decode to UTF-8" in str(error):
            raise damaged(path, str(error)) from wrapped
        cannot_open_journal = code == sqlite3.SQLITE_CANTOPEN and Path(f"{path}-journal").exists()
        if extended_code == sqlite3.SQLITE_READONLY_ROLLBACK or cannot_open_journal:
            raise CbirError(
                f"a write to the index in {folder} was interrupted, and cannot be undone while it is read-only: "
                "nothing is lost; open it once where it is writable, or copy the whole folder to such a place"
            ) from wrapped
        if code in _UNUSABLE:
            raise CbirError(
                f"cannot use the index in {folder} ({error}): check its free space and permissions"
            ) from wrapped
        if fault := find_fault():
            raise damaged(path, fault) from wrapped
        raise
