"""List the files in a scope, each once, without opening any."""

import os
import stat
from collections.abc import Container, Iterable
from dataclasses import dataclass, field

from cbir.core.errors import CbirError
from cbir.media.scope import Scope, enclosing


@dataclass(frozen=True)
class Scan:
    starts: frozenset[str]
    files: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Each file's size and time of change, by path."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why each of these places could not be read. What was indexed there may well still exist."""


def scan(starts: Iterable[str], scope: Scope, passed_over: Container[str] = ()) -> Scan:
    """Walk these paths, which lie in the scope. Links are followed where they lead out of every root."""
    found = Scan(frozenset(starts))
    links: list[tuple[str, str]] = []
    inner_roots = {root for root in scope.roots if enclosing(root, found.starts)}
    pending = [(enclosing(start, scope.roots) or start, start) for start in found.starts | inner_roots]
    followed = set(scope.roots)
    while pending:
        root, place = pending.pop()
        try:
            status = os.stat(place)
            if stat.S_ISREG(status.st_mode):
                found.files[place] = status.st_size, status.st_mtime_ns
            elif stat.S_ISDIR(status.st_mode):
                with os.scandir(place) as entries:
                    for entry in entries:
                        path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
                        if path in passed_over or path in inner_roots:
                            continue
                        if scope.passes_over(root, path, entry.name, is_folder):
                            continue
                        if entry.is_symlink():
                            links.append((root, path))
                        elif is_folder:
                            pending.append((root, path))
                        else:
                            _note_file(entry, found)
        except OSError as error:
            if os.path.lexists(place) or not isinstance(error, FileNotFoundError | NotADirectoryError):
                found.unreadable[place] = str(error.strerror).lower()
        if not pending:
            pending, links = _worth_following(links, followed, scope), []
    return found


def list_files(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The files at and under these paths, sorted, less those that indexing passes over."""
    starts = existing_paths(paths)
    found = scan(starts, Scope(frozenset(starts)))
    for start in found.unreadable.keys() & starts:
        raise CbirError(f"{start} cannot be read ({found.unreadable[start]}): check the path")
    return sorted(found.files)


def existing_paths(paths: Iterable[str | os.PathLike[str]], offline: Container[str] = ()) -> list[str]:
    """The paths with their links resolved, so that a place has one name. Only the `offline` may be missing."""
    resolved = [os.path.realpath(os.path.expanduser(path)) for path in paths]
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
        found.files[entry.path] = status.st_size, status.st_mtime_ns


def _worth_following(links: list[tuple[str, str]], followed: set[str], scope: Scope) -> list[tuple[str, str]]:
    """The links that lead somewhere new: neither into a place that is walked anyway, nor above one."""
    worthwhile = []
    for root, link in sorted(links):
        target = os.path.realpath(link)
        if os.path.isdir(target):
            above = any(enclosing(place, {target}) for place in followed)
            if above or scope.passes_over(root, link, os.path.basename(link), True):
                continue
        walked = enclosing(target, followed)
        if walked is None or (walked in scope.roots and _hidden(target, walked)):
            followed.add(target)
            worthwhile.append((root, link))
    return worthwhile


def _hidden(path: str, root: str) -> bool:
    """Tools such as git-annex keep the content in a hidden folder, and show links to it."""
    return os.sep + "." in path[len(root) :]
