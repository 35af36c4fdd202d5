"""Which files an index is about: its roots, less what was excluded or removed."""

import base64
import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath, PureWindowsPath

from cbir.media.exclusions import Exclusion, is_excluded, parse_exclusion
from cbir.media.paths import enclosing, lineage

# Thumbnails and deleted files, as NAS boxes and operating systems keep them.
_SYSTEM_FOLDERS = frozenset(
    ["@eadir", "#recycle", "#snapshot", "@recycle", "$recycle.bin", "system volume information", "__macosx"]
)


@dataclass(frozen=True)
class Scope:
    roots: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    exclusions: tuple[Exclusion, ...] = ()
    removed_digests: frozenset[str] = frozenset()
    """Further removed paths, in a copy that keeps them out without telling their names."""

    def with_paths(self, paths: Iterable[str]) -> Scope:
        """The scope once these paths are named. One becomes a root unless a root already leads to it."""
        named = frozenset(paths)
        digests = self.removed_digests - set(map(_digest, named))
        scope = replace(self, roots=self.roots | named, removed=self.removed - named, removed_digests=digests)
        # A drive mounted inside a root stays a root, so that it can be offline on its own.
        nested = {root for root in scope.roots if scope._leads_to(root) and not os.path.ismount(root)}
        exclusions = _also_relative_to(sorted(nested & self.roots), self.exclusions)
        return replace(scope, roots=scope.roots - nested, exclusions=_without_repeats(exclusions))

    def without_paths(self, paths: Iterable[str]) -> Scope:
        gone = frozenset(paths)
        roots = frozenset(root for root in self.roots if not enclosing(root, gone))
        return replace(self, roots=roots, removed=self.removed | gone)

    def with_excludes(self, patterns: Iterable[str], named: Iterable[str] = ()) -> Scope:
        """The patterns are relative to each root, and to the folders that were `named` along with them."""
        inner = sorted(path for path in named if path not in self.roots and os.path.isdir(path))
        added = [exclusion for pattern in patterns for exclusion in parse_exclusion(pattern, self.roots)]
        return replace(self, exclusions=_without_repeats([*self.exclusions, *_also_relative_to(inner, added)]))

    def following(self, moves: Iterable[tuple[str, str]]) -> Scope:
        """What was kept out of a folder stays out when the folder's other files show that it has moved."""
        if not self.removed and not any(exclusion.base for exclusion in self.exclusions):
            return self
        folders = _moved_folders(moves)

        def new_places(path: str | None) -> list[str]:
            if path is None or (top := enclosing(path, folders)) is None:
                return []
            return list(filter(os.path.exists, [folders[top] + path[len(top) :]]))

        removed = self.removed.union(*map(new_places, self.removed))
        exclusions = [
            Exclusion(pattern, place) for pattern, base in self.exclusions for place in (base, *new_places(base))
        ]
        return replace(self, removed=removed, exclusions=_without_repeats(exclusions))

    def without_names(self) -> Scope:
        """For a copy that is handed on."""
        return replace(
            self, removed=frozenset(), removed_digests=self.removed_digests.union(map(_digest, self.removed))
        )

    def passes_over(self, root: str, path: str, name: str, is_folder: bool) -> bool:
        """Whether a walk from this root leaves out this entry of a folder that it has entered."""
        if path in self.removed or name.startswith("._"):
            return True
        if is_folder and (name.startswith(".") or name.lower() in _SYSTEM_FOLDERS):
            return True
        if self.removed_digests and _digest(path) in self.removed_digests:
            return True
        return bool(self.exclusions) and is_excluded(self.exclusions, root, path, is_folder)

    def leaves_out(self, path: str) -> bool:
        """Whether a walk from its root would not reach this file."""
        return self._leaves_out(path, enclosing(path, self.roots) or path)

    def gives_up(self, path: str) -> bool:
        """Whether a file is now excluded, and is there to be indexed again should that change."""
        return self.leaves_out(path) and os.path.exists(path)

    def relative(self, path: str) -> str:
        """The path within its root, with forward slashes. The index may have been made on another system."""
        pure = PurePosixPath(path) if path.startswith("/") else PureWindowsPath(path)
        root = next((folder for folder in (pure, *pure.parents) if str(folder) in self.roots), pure)
        return pure.name if root == pure else pure.relative_to(root).as_posix()

    def _leaves_out(self, path: str, root: str, is_folder: bool = False) -> bool:
        for step in lineage(path):
            if step == root:
                break
            if self.passes_over(root, step, os.path.basename(step), is_folder or step != path):
                return True
        return False

    def _leads_to(self, path: str) -> bool:
        outer = enclosing(os.path.dirname(path), self.roots)
        if outer is None or outer == path or not os.path.exists(path):
            return False
        return not self._leaves_out(path, outer, os.path.isdir(path))


def _also_relative_to(folders: Sequence[str], exclusions: Iterable[Exclusion]) -> list[Exclusion]:
    """Patterns that were meant for these folders go on holding there, though an outer folder is the root."""
    extended = []
    for exclusion in exclusions:
        extended.append(exclusion)
        if exclusion.base is None and exclusion.is_anchored:
            extended += [Exclusion(exclusion.pattern, folder) for folder in folders if os.path.isdir(folder)]
    return extended


def _without_repeats(exclusions: Sequence[Exclusion]) -> tuple[Exclusion, ...]:
    """The last of equals stays, as that one overrides the others."""
    last_first = dict.fromkeys(reversed(exclusions))
    return tuple(reversed(last_first))


def _moved_folders(moves: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Where each folder went, by the old and new paths of files."""
    folders = {}
    for old, new in {(os.path.dirname(old), os.path.dirname(new)) for old, new in moves}:
        while old != new:
            folders[old] = new
            if os.path.basename(old) != os.path.basename(new):
                break
            old, new = os.path.dirname(old), os.path.dirname(new)
    return folders


def _digest(path: str) -> str:
    return base64.b64encode(hashlib.blake2b(os.fsencode(path), digest_size=6).digest()).decode()
