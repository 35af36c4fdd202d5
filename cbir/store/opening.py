"""Opening an index's catalogue: following the file when it is replaced, and upgrading an older format."""

import contextlib
import secrets
import sqlite3
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from sqlalchemy import Engine

from cbir.core.errors import CbirError, DamagedIndexError, NoIndexError
from cbir.core.interface import is_command_line
from cbir.store.database import Database, connect_to, file_uri
from cbir.store.schema import REVISION


class IndexDatabase(Database):
    """Whatever catalogue is at the path now, in the current format.

    An older one is migrated under the writer's lock. Where that cannot be done, as on read-only media, a copy of its
    small tables is migrated in memory, and its records are read where they are.
    """

    def __init__(self, path: Path, writer_lock: Callable[[], AbstractContextManager[Any]]) -> None:
        super().__init__(path)
        self._writer_lock, self._opening = writer_lock, threading.Lock()
        self._opened: tuple[int, ...] | None = None
        self._copy: Database | None = None

    def close(self) -> None:
        self._opened = self._copy = None
        super().close()

    def _prepare(self, is_write: bool) -> Engine:
        with self._opening:
            if self._opened != self._identity() or (is_write and self._copy):
                self._open(has_lock=is_write)
            return (self._copy or self)._engine

    def _identity(self) -> tuple[int, ...]:
        """A connection goes on reading a file that has been deleted or replaced, so each transaction compares this."""
        try:
            status = self.path.stat()
        except FileNotFoundError, NotADirectoryError:
            raise no_index(self.path.parent) from None
        except OSError as error:
            raise CbirError(
                f"cannot read the index in {self.path.parent} ({error.strerror}): check the path"
            ) from error
        return status.st_dev, status.st_ino, status.st_mtime_ns if self._copy else 0

    def _open(self, has_lock: bool) -> None:
        self.close()
        identity = self._identity()
        with contextlib.closing(Database(self.path)) as file:
            revision = file.revision()
            if revision > REVISION:
                raise CbirError(
                    f"the index in {self.path.parent} was made by a newer cbir (format {revision}): upgrade cbir"
                )
            if revision < REVISION and has_lock:
                file.migrate()
            elif revision < REVISION:
                try:
                    with self._writer_lock():
                        file.migrate()
                except DamagedIndexError:
                    raise
                except CbirError:
                    self._copy = _migrated_copy(self.path)
                    identity = self._identity()
        self._opened = identity


def no_index(folder: Path) -> NoIndexError:
    advice = (
        "make one with `cbir index FOLDER`, or name it with --index"
        if is_command_line()
        else "make one with Index.create"
    )
    return NoIndexError(f"no index in {folder}: {advice}")


def _migrated_copy(path: Path) -> Database:
    memory = f"file:{secrets.token_hex(8)}?mode=memory&cache=shared"

    def connect() -> sqlite3.Connection:
        # A table that the copy lacks is looked for in the attached file.
        connection = connect_to(memory)
        connection.execute("ATTACH ? AS old", [file_uri(path, "ro")])
        return connection

    copy = Database(path, connect)
    with copy.script() as connection:
        connection.execute("BEGIN")
        tables = connection.execute("SELECT name, sql FROM old.sqlite_master WHERE type = 'table'").fetchall()
        for name, definition in tables:
            if name in ("records", "sqlite_sequence"):
                continue
            connection.execute(definition)
            connection.execute(f'INSERT INTO main."{name}" SELECT * FROM old."{name}"')
        connection.commit()
    copy.migrate()
    return copy
