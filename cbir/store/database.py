"""The SQLite file: connections, transactions, its format version, and its failures in plain words."""

import contextlib
import json
import os
import re
import secrets
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import QueuePool, create_engine, text
from sqlalchemy.exc import DBAPIError

from cbir.core.errors import CbirError, DamagedIndexError, IndexBusyError
from cbir.store.catalogue import Catalogue
from cbir.store.schema import REVISION

LAYOUT = ("PRAGMA page_size = 512", "PRAGMA auto_vacuum = FULL")  # a blob wastes up to a page
_PATIENCE_SECONDS = 120


class Database:
    """It uses the rollback journal: WAL fails on network drives, and needs a writable folder even to read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._engine = create_engine("sqlite://", creator=self._connect, poolclass=QueuePool, max_overflow=-1)

    def _connect(self) -> sqlite3.Connection:
        uri = f"{self.path.as_uri()}?mode=rw"
        return sqlite3.connect(uri, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True)

    @classmethod
    def create(cls, path: Path, state: dict[str, Any]) -> None:
        """Make the file aside, so that it is either whole or absent."""
        draft = cls(path.with_name(path.name + "-new"))
        draft.path.write_bytes(b"")
        with draft._explained(), contextlib.closing(draft._connect()) as connection:
            connection.executescript(";".join(LAYOUT))
        draft._migrate()
        with draft.writing() as catalogue:
            catalogue.set(**state)
        draft.close()
        os.replace(draft.path, path)

    def require_current_format(self) -> None:
        with self.reading() as catalogue:
            revision = catalogue.connection.scalar(text("SELECT version_num FROM alembic_version"))
        if revision is None:
            raise self.damaged("it has no format version")
        if revision > REVISION:
            raise CbirError(
                f"the index in {self.path.parent} was made by a newer cbir (format {revision}): upgrade cbir"
            )
        if revision < REVISION:
            self._migrate()

    def _migrate(self) -> None:
        from cbir.store.migrate import upgrade

        with self.writing() as catalogue:
            upgrade(catalogue.connection)

    @contextlib.contextmanager
    def reading(self) -> Iterator[Catalogue]:
        """One consistent view. Keep it short: a writer cannot commit until it ends."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield Catalogue(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Catalogue]:
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            catalogue = Catalogue(connection)
            yield catalogue
            catalogue.set(generation=secrets.token_hex(8))  # tells readers to look again

    def overwrite_with(self, other: "Database") -> None:
        """Take on the other's content in one transaction. Unlike a rename, that is safe for open readers."""
        with (
            self._explained(),
            contextlib.closing(other._connect()) as source,
            contextlib.closing(self._connect()) as target,
        ):
            source.backup(target)

    def close(self) -> None:
        self._engine.dispose()

    def damaged(self, symptom: str) -> DamagedIndexError:
        return DamagedIndexError(
            f"the catalogue {self.path} is damaged ({symptom}): restore it from a backup, "
            "or move the index folder away and index again"
        )

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (json.JSONDecodeError, UnicodeDecodeError) as garbled:
            raise self.damaged("its settings cannot be read") from garbled
        except (DBAPIError, sqlite3.Error) as wrapped:
            error = getattr(wrapped, "orig", wrapped)
            code, folder = getattr(error, "sqlite_errorcode", 0) & 0xFF, self.path.parent
            if code == sqlite3.SQLITE_BUSY:
                raise IndexBusyError(f"the index in {folder} is busy: try again later") from wrapped
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or re.search("no such|not decode", str(error)):
                raise self.damaged(str(error)) from wrapped
            if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN):
                raise CbirError(
                    f"cannot use the index in {folder} ({error}): check its free space and permissions"
                ) from wrapped
            raise
