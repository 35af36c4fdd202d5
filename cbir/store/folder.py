"""An index folder as a whole: finding it, its one writer, and replacing its content in one step."""

import contextlib
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from pathlib import Path

from cbir.core.arguments import as_path
from cbir.core.errors import CbirError, IndexBusyError
from cbir.core.settings import Settings
from cbir.core.types import PathName
from cbir.store.catalogue import RECIPE_ASSETS, Catalogue
from cbir.store.database import Database
from cbir.store.known_files import KnownFiles
from cbir.store.opening import IndexDatabase
from cbir.store.postings import Postings
from cbir.store.segment_files import SEGMENT_FILE
from cbir.store.state import State

CATALOGUE, _SEGMENTS, _LOCK, _STAGING = "catalogue.sqlite", "segments", "writer.lock", "staging"
_OWN_NAMES = (
    CATALOGUE,
    f"{CATALOGUE}-journal",
    f"{CATALOGUE}-new",
    f"{CATALOGUE}-new-journal",
    _SEGMENTS,
    _LOCK,
    _STAGING,
)
_SECONDS_A_SHORT_WRITE, _SECONDS_A_TRY = 0.5, 0.002  # a server that takes items holds the lock for each


def locate(folder: PathName | None) -> Path:
    """The folder named, else $CBIR_INDEX, else the nearest index/ with a catalogue, else ./index."""
    named = None if folder is None else as_path(folder)
    if named := named or os.environ.get("CBIR_INDEX"):
        return Path(named).expanduser().resolve()
    candidates = [parent / "index" for parent in (Path.cwd(), *Path.cwd().parents)]
    return next((c for c in candidates if os.path.isfile(c / CATALOGUE)), candidates[0]).resolve()


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.database = IndexDatabase(folder / CATALOGUE, lambda: _locked(folder))
        self.catalogue = Catalogue(self.database)
        self.files = KnownFiles(self.database)
        self.postings = Postings(folder / _SEGMENTS, self.database)
        self._turn = threading.RLock()
        self.catalogue.generation()  # so that a missing or damaged index fails here

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / CATALOGUE).is_file()

    @classmethod
    def create(cls, folder: Path, state: State) -> Store:
        if folder.is_file():
            raise CbirError(f"{folder} is a file: name a folder for the index")
        with explained_writes(folder):
            folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            if cls.exists(folder):
                raise CbirError(f"{folder} already holds an index: open it, or choose another folder")
            for name in (_SEGMENTS, _STAGING):
                if (folder / name).exists() and not _holds_only_index_files(folder / name):
                    raise CbirError(f"{folder / name} holds other files: choose another folder for the index")
            Database.create(folder / CATALOGUE, state)
        return cls(folder)

    @property
    def own_paths(self) -> set[str]:
        return {str(self.folder / name) for name in _OWN_NAMES}

    def size(self) -> int:
        """The bytes of all its files."""
        return sum(map(_size_of, self.own_paths))

    @contextlib.contextmanager
    def locked(self, wait: bool = True, seconds: float = _SECONDS_A_SHORT_WRITE) -> Iterator[None]:
        """Be the one writer. The system releases the lock if the process dies.

        Threads that share this store wait their turn. For any other writer it waits these `seconds`, and fails.
        """
        if not self._turn.acquire(blocking=wait):
            raise IndexBusyError(f"another thread is writing to the index in {self.folder}")
        try:
            with _locked(self.folder, seconds if wait else 0):
                yield
        finally:
            self._turn.release()

    def staged(self, settings: Settings) -> Store | None:
        """The unfinished replacement with these settings that an interrupted job left, if any."""
        with contextlib.suppress(CbirError):
            staged = Store(self.folder / _STAGING)
            if staged.catalogue.settings() == settings and staged.catalogue.last_id() >= self.catalogue.last_id():
                return staged
            staged.close()
        return None

    def stage(self, state: State, folder: Path | None = None) -> Store:
        """An empty successor to fill, by default inside this index, to `adopt`. New ids go on from this one's."""
        if folder is None:
            self.discard_staged()
        staged = Store.create(folder or self.folder / _STAGING, state)
        staged.catalogue.reserve_ids(self.catalogue.last_id())
        return staged

    def take_models_of(self, other: Store) -> None:
        self.catalogue.put_assets([asset for asset in other.catalogue.assets() if asset.kind != RECIPE_ASSETS])

    def discard_staged(self) -> None:
        if _holds_only_index_files(self.folder / _STAGING):
            shutil.rmtree(self.folder / _STAGING, ignore_errors=True)

    def adopt(self, staged: Store) -> None:
        """Become the staged index. A crash at any point leaves the old content or the new, whole."""
        staged.postings.close()  # Windows moves no file that is mapped
        (self.folder / _SEGMENTS).mkdir(exist_ok=True)
        for file in (staged.folder / _SEGMENTS).glob("*"):
            os.replace(file, self.folder / _SEGMENTS / file.name)
        self.database.overwrite_with(staged.database)
        staged.close()
        self.discard_staged()
        self.postings.delete_strays()

    def delete_if_empty(self) -> None:
        """Undo `create`, unless pictures or models have been stored since."""
        with contextlib.suppress(CbirError, OSError):
            with self.locked():
                if self.catalogue.totals().pictures or any(
                    asset.kind != RECIPE_ASSETS for asset in self.catalogue.assets()
                ):
                    return
                self.close()
                self.database.path.unlink()
            (self.folder / _LOCK).unlink(missing_ok=True)
            self.folder.rmdir()

    def close(self) -> None:
        self.postings.close()
        self.database.close()


def _size_of(path: str) -> int:
    try:
        status = os.stat(path)
        if not stat.S_ISDIR(status.st_mode):
            return status.st_size
        return sum(_size_of(os.path.join(path, name)) for name in os.listdir(path))
    except FileNotFoundError:  # a writer may be at work
        return 0


def _holds_only_index_files(folder: Path) -> bool:
    """Checked before a folder is used or deleted, as it could be the user's own under the same name."""
    return all(file.name in _OWN_NAMES or SEGMENT_FILE.fullmatch(file.name) for file in folder.rglob("*"))


@contextlib.contextmanager
def explained_writes(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CbirError(
            f"cannot write to the index in {folder} ({error.strerror or error}): check its free space and permissions"
        ) from error


@contextlib.contextmanager
def _locked(folder: Path, seconds: float = 0) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with explained_writes(folder):
        try:
            held = FileLock(folder / _LOCK).acquire(seconds, _SECONDS_A_TRY)
        except Timeout:
            raise IndexBusyError(f"another process is writing to the index in {folder}: wait for it to end") from None
        with held:
            yield
