"""An index folder as a whole: finding it, its one writer, and replacing its content in one step."""

import contextlib
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cbir.core.errors import CbirError, IndexBusyError, NoIndexError
from cbir.core.settings import Settings
from cbir.store.catalogue import RECIPE_ASSETS, Catalogue
from cbir.store.database import Database
from cbir.store.postings import Postings
from cbir.store.segment_files import SEGMENT_FILE

if TYPE_CHECKING:
    from cbir.store.snapshot import Snapshot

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
_KEPT_BY_REPLACEMENTS = ("scope", "doubts")

log = logging.getLogger("cbir")


def locate(folder: str | os.PathLike[str] | None) -> Path:
    """The folder named, else $CBIR_INDEX, else the nearest index/ with a catalogue, else ./index."""
    if named := folder or os.environ.get("CBIR_INDEX"):
        return Path(named).expanduser().resolve()
    candidates = [parent / "index" for parent in (Path.cwd(), *Path.cwd().parents)]
    return next((c for c in candidates if os.path.isfile(c / CATALOGUE)), candidates[0]).resolve()


class Store:
    def __init__(self, folder: Path) -> None:
        if not self.exists(folder):
            raise NoIndexError(f"no index in {folder}: make one with `cbir index FOLDER`, or name it with --index")
        self.folder = folder
        self.database = Database(folder / CATALOGUE)
        self.database.require_current_format()
        self.postings = Postings(folder / _SEGMENTS, self.database)
        self.reading, self.writing = self.database.reading, self.database.writing
        self._snapshot: tuple[str, Snapshot] | None = None
        self._refreshing = threading.Lock()
        self._damage_seen = False

    @staticmethod
    def exists(folder: Path) -> bool:
        return (folder / CATALOGUE).is_file()

    @classmethod
    def create(cls, folder: Path, state: dict[str, Any]) -> "Store":
        if folder.is_file():
            raise CbirError(f"{folder} is a file: name a folder for the index")
        with _explained(folder):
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
        total = 0
        for path in map(Path, self.own_paths):
            for file in path.rglob("*") if path.is_dir() else [path]:
                with contextlib.suppress(FileNotFoundError):  # a writer may be at work
                    total += 0 if file.is_dir() else file.stat().st_size
        return total

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Be the one writer, or fail at once. The system releases the lock if the process dies."""
        return _locked(self.folder)

    def snapshot(self, catalogue: Catalogue) -> "Snapshot":
        """What this transaction sees, ready to search. It is kept until something is committed."""
        generation = catalogue.get("generation")
        with self._refreshing:
            if self._snapshot is None or self._snapshot[0] != generation:
                snapshot, damaged = self.postings.snapshot(catalogue)
                self._snapshot = generation, snapshot
                self._damage_seen |= bool(damaged)
            return self._snapshot[1]

    def repair_if_damaged(self) -> None:
        """Rewrite the segments that a snapshot found damaged, if the index is writable and idle."""
        if self._damage_seen:
            self._damage_seen = False
            log.warning("A search segment was lost or damaged. Rebuilding it from the catalogue.")
            with contextlib.suppress(CbirError), self.locked():
                self.postings.settle()

    def staged(self, settings: Settings) -> "Store | None":
        """The unfinished replacement with these settings that an interrupted job left, if any."""
        with contextlib.suppress(CbirError):
            staged = Store(self.folder / _STAGING)
            with staged.reading() as catalogue:
                if catalogue.get("settings") == asdict(settings):
                    return staged
            staged.close()
        return None

    def stage(self, settings: Settings, folder: Path | None = None) -> "Store":
        """An empty successor to fill, by default inside this index, to `adopt`. Its ids go on from this one's."""
        if folder is None:
            self.discard_staged()
        with self.reading() as catalogue:
            state = {key: value for key, value in catalogue.state().items() if key in _KEPT_BY_REPLACEMENTS}
            last_id = catalogue.last_id()
        state |= {"settings": asdict(settings), "ids_after": last_id}
        return Store.create(folder or self.folder / _STAGING, state)

    def take_models_of(self, other: "Store") -> None:
        with other.reading() as catalogue:
            models = [asset for asset in catalogue.all_assets() if asset[0] != RECIPE_ASSETS]
        with self.writing() as catalogue:
            for model in models:
                catalogue.put_asset(*model)

    def discard_staged(self) -> None:
        if _holds_only_index_files(self.folder / _STAGING):
            shutil.rmtree(self.folder / _STAGING, ignore_errors=True)

    def adopt(self, staged: "Store") -> None:
        """Become the staged index. A crash at any point leaves the old content or the new, whole."""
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
                with self.reading() as catalogue:
                    if catalogue.totals()[0] or any(kind != RECIPE_ASSETS for kind, *_ in catalogue.all_assets()):
                        return
                self.close()
                self.database.path.unlink()
            (self.folder / _LOCK).unlink(missing_ok=True)
            self.folder.rmdir()

    def close(self) -> None:
        self._snapshot = None
        self.postings.close()
        self.database.close()


def _holds_only_index_files(folder: Path) -> bool:
    """Checked before a folder is used or deleted, as it could be the user's own under the same name."""
    return all(file.name in _OWN_NAMES or SEGMENT_FILE.fullmatch(file.name) for file in folder.rglob("*"))


@contextlib.contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CbirError(
            f"cannot write to the index in {folder} ({error.strerror or error}): check its free space and permissions"
        ) from error


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    with _explained(folder):
        try:
            held = FileLock(folder / _LOCK).acquire(blocking=False)
        except Timeout:
            raise IndexBusyError(f"another process is writing to the index in {folder}: wait for it to end") from None
        with held:
            yield
