"""The SQLite file: its connections, its transactions and its format version."""

import contextlib
import os
import re
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import quote

from sqlalchemy import Connection, Engine, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from cbir.store import failures, schema
from cbir.store.schema import REVISION, CorruptDataError
from cbir.store.state import State, Totals, start_generation, write_parts

_LAYOUT = "PRAGMA page_size = 512; PRAGMA auto_vacuum = FULL"  # a blob wastes up to a page
_PATIENCE_SECONDS = 120


class Database:
    """It uses the rollback journal: WAL fails on network drives, and needs a writable folder even to read.

    A transaction that a thread opens inside another is part of that one.
    """

    def __init__(self, path: Path, connect: Callable[[], sqlite3.Connection] | None = None) -> None:
        self.path = path
        self._engine = _engine(connect or (lambda: connect_to(file_uri(path, "rw"))))
        self._thread = threading.local()
        weakref.finalize(self, self._engine.dispose)  # closing an index is optional, and sqlite3 would warn

    @classmethod
    def create(cls, path: Path, state: State) -> None:
        """Make the file aside, so that it is either whole or absent."""
        draft = cls(path.with_name(path.name + "-new"))
        try:
            draft.path.write_bytes(b"")
            with draft.script() as bare:
                bare.executescript(_LAYOUT)
            draft.migrate()
            with draft.writing() as connection:
                write_parts(connection, vars(state) | {"totals": Totals()})
            draft.close()
            os.replace(draft.path, path)
        finally:
            draft.close()
            draft.path.unlink(missing_ok=True)

    @classmethod
    def in_memory(cls) -> Self:
        """Empty tables, laid out as on disk, for one thread."""
        connection = connect_to(":memory:")
        connection.executescript(_LAYOUT)
        database = cls(Path(), lambda: connection)
        with database.writing() as opened:
            schema.metadata.create_all(opened)
            write_parts(opened, {"totals": Totals()})
        return database

    def reading(self) -> AbstractContextManager[Connection]:
        """One consistent view. Keep it short: a writer cannot commit until it ends."""
        return self._transaction(is_write=False)

    def writing(self) -> AbstractContextManager[Connection]:
        """It needs the writer's lock."""
        return self._transaction(is_write=True)

    def migrate(self) -> None:
        """Bring it to the current format in one transaction, so that a kill leaves the old format or the new."""
        from cbir.store.migrate import upgrade

        with self.writing() as connection:
            upgrade(connection)

    @contextlib.contextmanager
    def script(self) -> Iterator[Any]:
        """A bare sqlite3 connection, for what has to be done outside a transaction."""
        with self._explained(), contextlib.closing(self._engine.raw_connection()) as connection:
            yield connection

    def revision(self) -> str:
        with self.reading() as connection:
            revision = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
            if not (isinstance(revision, str) and re.fullmatch(r"(?!0000)\d{4}", revision)):
                raise CorruptDataError("it has no format version")
        return revision

    def overwrite_with(self, other: Database) -> None:
        """Take on the other's content in one transaction. Unlike a rename, that is safe for open readers."""
        with (
            self._explained(),
            contextlib.closing(connect_to(file_uri(other.path, "rw"))) as source,
            contextlib.closing(connect_to(file_uri(self.path, "rw"))) as target,
        ):
            source.backup(target)

    def find_fault(self) -> str | None:
        """What is wrong with the file's structure, if anything. It reads the whole file."""
        try:
            with contextlib.closing(connect_to(file_uri(self.path, "ro"))) as connection:
                (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone() or [None]
                for table in schema.metadata.sorted_tables:
                    if revision == REVISION:
                        connection.execute(
                            f"SELECT {', '.join(column.name for column in table.c)} FROM {table.name} LIMIT 0"
                        )
                    elif table not in schema.NEW_TABLES:
                        connection.execute(f"SELECT 1 FROM {table.name} LIMIT 0")
                (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
        except (sqlite3.Error, UnicodeDecodeError) as error:
            return str(error)
        return None if verdict == "ok" else verdict

    def close(self) -> None:
        self._engine.dispose()

    def _prepare(self, is_write: bool) -> Engine:
        """Called before each transaction."""
        return self._engine

    @contextlib.contextmanager
    def _transaction(self, is_write: bool) -> Iterator[Connection]:
        if outer := getattr(self._thread, "connection", None):
            yield outer
            return
        with self._explained(), self._prepare(is_write).connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if is_write else "BEGIN")
            self._thread.connection = connection
            try:
                yield connection
            finally:
                self._thread.connection = None
            if is_write:
                start_generation(connection)
                try:
                    connection.commit()
                except DBAPIError:
                    connection.invalidate()  # or it would go back to the pool with its transaction still open
                    raise

    def _explained(self) -> AbstractContextManager[None]:
        return failures.explained(self.path, self.find_fault)


def file_uri(path: PurePath, mode: str) -> str:
    """SQLite refuses a host in a URI, so a Windows share's goes in the path: file:////host/share."""
    name = path.as_posix()
    return f"file://{'' if name.startswith('/') else '/'}{quote(os.fsencode(name), safe='/:')}?mode={mode}"


def connect_to(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True)


def _engine(connect: Callable[[], sqlite3.Connection]) -> Engine:
    return create_engine("sqlite://", creator=connect, poolclass=QueuePool, max_overflow=-1)
