"""List the files in a scope, each once, without opening any."""

import heapq
import os
import stat
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from cbir.core.arguments import as_path
from cbir.core.errors import CbirError
from cbir.core.types import PathName
from cbir.media.files import Stat
from cbir.media.paths import enclosing, real_paths
from cbir.media.scope import Scope
from cbir.media.suffixes import OPTIONAL_SUFFIXES, suffix


@dataclass(frozen=True)
class Scan:
    starts: frozenset[str]
    files: dict[str, Stat] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read. What was indexed there may well still exist."""


def scan(starts: Iterable[str], scope: Scope, passed_over: Container[str] = ()) -> Scan:
    """Walk these paths, which lie in the scope. Links are followed where they lead out of every root."""
    walk = _Walk(scope, passed_over, Scan(frozenset(starts)))
    inner_roots = {root for root in scope.roots if enclosing(root, walk.found.starts)}
    for start in walk.found.starts | inner_roots:
        walk.visit(enclosing(start, scope.roots) or start, start, start)
    walk.follow_links()
    return walk.found


class _Link(NamedTuple):
    """In the order in which they are followed: a folder before whatever lies in it, so that each file has one name."""

    is_file: bool
    target: str
    path: str
    root: str


class _Walk:
    def __init__(self, scope: Scope, passed_over: Container[str], found: Scan) -> None:
        self._scope, self._passed_over, self.found = scope, passed_over, found
        self._taken = set(scope.roots)
        """The real paths that have a walk of their own."""
        self._links: list[_Link] = []

    def visit(self, root: str, start: str, real_start: str) -> None:
        """Note the files at and under a path, and the links among them. `real_start` is where that path leads."""
        pending = [start]
        while pending:
            place = pending.pop()
            try:
                status = os.stat(place)
                if stat.S_ISREG(status.st_mode):
                    self.found.files[place] = Stat.of(status)
                elif stat.S_ISDIR(status.st_mode):
                    pending += self._read_folder(root, place, real_start + place[len(start) :])
            except OSError as error:
                if os.path.lexists(place) or not isinstance(error, FileNotFoundError | NotADirectoryError):
                    self.found.unreadable[place] = str(error.strerror).lower()

    def follow_links(self) -> None:
        while self._links:
            link = heapq.heappop(self._links)
            walked = enclosing(link.target, self._taken)
            if walked is None or (walked in self._scope.roots and _is_hidden(link.target, walked)):
                self._taken.add(link.target)
                self.visit(link.root, link.path, link.target)

    def _read_folder(self, root: str, folder: str, real_folder: str) -> list[str]:
        """Returns its subfolders."""
        subfolders = []
        with os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                real = entry.path if folder == real_folder else os.path.join(real_folder, entry.name)
                if real in self._passed_over or real in self._taken or real in self._scope.removed:
                    continue
                if self._scope.passes_over(root, entry.path, entry.name, is_folder):
                    continue
                if entry.is_symlink() or entry.is_junction():
                    self._note_link(root, entry, real_folder)
                elif is_folder:
                    subfolders.append(entry.path)
                else:
                    _note_file(entry, self.found)
        return subfolders

    def _note_link(self, root: str, entry: os.DirEntry[str], real_folder: str) -> None:
        target = os.path.realpath(entry.path)
        is_folder = os.path.isdir(target)
        leads_back_up = enclosing(root, {target}) or enclosing(real_folder, {target})
        if leads_back_up or enclosing(target, self._scope.removed):
            return
        if not (is_folder and self._scope.passes_over(root, entry.path, entry.name, is_folder)):
            heapq.heappush(self._links, _Link(not is_folder, target, entry.path, root))


def files_by_place(paths: Iterable[str]) -> list[tuple[str, list[str]]]:
    """Each place that a user named, with its files. One that is no folder stands for itself, even if it is missing."""
    return [(place, list_files([place]) if os.path.isdir(place) else [place]) for place in map(os.path.abspath, paths)]


def list_files(paths: Iterable[PathName]) -> list[str]:
    """The files at and under these paths, sorted, less those that indexing passes over by default."""
    starts = existing_paths(paths)
    found = scan(starts, Scope(frozenset(starts)))
    for start in found.unreadable.keys() & starts:
        raise CbirError(f"{start} cannot be read ({found.unreadable[start]}): check the path")
    return sorted(path for path in found.files if path in starts or suffix(path) not in OPTIONAL_SUFFIXES)


def existing_paths(paths: Iterable[PathName], offline: Container[str] = ()) -> list[str]:
    """The paths with their links resolved, so that a place has one name. Only the `offline` may be missing."""
    resolved = real_paths(map(as_path, paths))
    for path in resolved:
        try:
            if path not in offline:
                os.stat(path)
        except OSError as error:
            problem = "does not exist" if isinstance(error, FileNotFoundError) else f"cannot be read ({error.strerror})"
            raise CbirError(f"{path} {problem}: check the path") from None
    return resolved


def _note_file(entry: os.DirEntry[str], found: Scan) -> None:
    try:
        status = entry.stat()
    except FileNotFoundError:  # deleted since it was listed
        return
    except OSError as error:
        found.unreadable[entry.path] = str(error.strerror).lower()
        return
    if stat.S_ISREG(status.st_mode):  # reading a pipe or a device would never end
        found.files[entry.path] = Stat.of(status)


def _is_hidden(path: str, root: str) -> bool:
    """Tools such as git-annex keep the content in a hidden folder, and show links to it."""
    return os.sep + "." in path[len(root) :]
