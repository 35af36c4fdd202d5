"""The indexed files as they are now: which are there, which have changed, and which are one file under two names."""

import collections
import contextlib
import functools
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cbir.core.errors import PictureError
from cbir.media.files import Stat, file_digest
from cbir.media.paths import enclosing
from cbir.media.scan import existing_paths
from cbir.media.suffixes import PICTURE_SUFFIXES, suffix
from cbir.store.rows import Entry
from cbir.store.state import State
from cbir.workers.batch import BatchReader


@dataclass(frozen=True)
class File:
    entry: Entry
    names: tuple[str, ...]
    """All its indexed paths."""
    modified: int
    is_online: bool


class Folders:
    """Folders that a user named. A file is in one by the path that the index has for it, or by where that leads."""

    def __init__(self, paths: Sequence[str], state: State) -> None:
        self.paths = existing_paths(paths, offline=state.scope.roots)
        self._numbers = {
            spelling: number
            for number, path in enumerate(paths)
            for spelling in (os.path.abspath(path), self.paths[number])
        }

    def include_link_targets(self) -> None:
        """An album of symbolic links is lost if what they lead to is deleted."""
        for number, path in enumerate(self.paths):
            for folder, folders, files in os.walk(path):
                links = filter(os.path.islink, (os.path.join(folder, name) for name in folders + files))
                self._numbers |= dict.fromkeys(map(os.path.realpath, links), number)

    def holding(self, files: Iterable[str]) -> int:
        """A bit for each folder that is the innermost to hold one of these files."""
        bits = 0
        for path in files if self._numbers else ():
            if folder := enclosing(path, self._numbers) or enclosing(os.path.realpath(path), self._numbers):
                bits |= 1 << self._numbers[folder]
        return bits


def present_files(contents: Sequence[Sequence[Entry]], state: State, reader: BatchReader) -> list[list[File]]:
    """For each set of entries with one digest, the distinct files that still have that content or are offline.

    Identical files are read, as nothing else confirms them. Any other is read only if its stat has changed.
    """
    statuses, doubtful = {}, []
    for entries in contents:
        for entry in entries:
            with contextlib.suppress(OSError):
                statuses[entry.path] = os.stat(entry.path)
                if len(entries) > 1 or Stat.of(statuses[entry.path]) != entry.stat:
                    doubtful.append(entry.path)
    digests = dict(reader.outcomes(file_digest, doubtful, "Checking files"))
    is_offline = functools.cache(lambda root: root is not None and (root in state.doubts or _is_absent(root)))
    files = []
    for entries in contents:
        online, offline = [], []
        for entry in entries:
            digest = digests.get(entry.path, entry.digest)
            if entry.path in statuses and digest == entry.digest:
                online.append((entry, statuses[entry.path]))
            elif isinstance(digest, PictureError) or (
                entry.path not in statuses and is_offline(enclosing(entry.path, state.scope.roots))
            ):
                offline.append(File(entry, (entry.path,), entry.stat.modified, is_online=False))
        files.append(_distinct(online) + offline)
    return files


def _is_absent(root: str) -> bool:
    """An unplugged drive leaves no folder, or an empty one. A root that is a file is judged by its folder."""
    for place in (root, os.path.dirname(root)) if suffix(root) in PICTURE_SUFFIXES else (root,):
        with contextlib.suppress(OSError), os.scandir(place) as entries:
            return next(entries, None) is None
    return True


def _distinct(found: Iterable[tuple[Entry, os.stat_result]]) -> list[File]:
    """Hard and symbolic links share an inode. A share that is mounted twice has two devices, and may have made-up
    inodes, but no copy has its original's change time."""
    by_inode: dict[tuple[int, int], list[tuple[Entry, os.stat_result]]] = collections.defaultdict(list)
    first_seen: dict[tuple[str, int, int], os.stat_result] = {}
    for entry, status in found:
        twin = first_seen.setdefault((os.path.basename(entry.path), status.st_mtime_ns, status.st_ctime_ns), status)
        same = twin if twin.st_dev != status.st_dev else status
        by_inode[same.st_dev, same.st_ino].append((entry, status))
    files = []
    for names in by_inode.values():
        entry, status = min(names, key=lambda name: (os.path.islink(name[0].path), name[0].path))
        files.append(File(entry, tuple(name.path for name, _ in names), status.st_mtime_ns, is_online=True))
    return files
