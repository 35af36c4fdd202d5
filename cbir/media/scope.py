"""Which files an index is about: its roots, less what was excluded or removed."""

import functools
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from cbir.core.errors import UsageError

# Thumbnails and deleted files, as NAS boxes and operating systems keep them.
_SYSTEM_FOLDERS = frozenset(
    ["@eadir", "#recycle", "#snapshot", "@recycle", "$recycle.bin", "system volume information", "__macosx"]
)


def lineage(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def enclosing(path: str, places: Container[str]) -> str | None:
    """The innermost of these places that is the path or holds it."""
    return next((place for place in lineage(path) if place in places), None)


@dataclass(frozen=True)
class Scope:
    roots: frozenset[str] = frozenset()
    removed: frozenset[str] = frozenset()
    excludes: tuple[str, ...] = ()
    """Gitignore patterns, relative to each root."""

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Scope":
        stored = state.get("scope", {})
        roots, removed, excludes = (stored.get(key, ()) for key in ("roots", "removed", "excludes"))
        return cls(frozenset(roots), frozenset(removed), tuple(excludes))

    def to_state(self) -> dict[str, list[str]]:
        return {**asdict(self), "roots": sorted(self.roots), "removed": sorted(self.removed)}

    def with_paths(self, paths: Iterable[str]) -> "Scope":
        """The scope once these paths are named. One becomes a root unless a root already leads to it."""
        named = frozenset(paths)
        scope = replace(self, roots=self.roots | named, removed=self.removed - named)
        # A drive mounted inside a root stays a root, so that it can be offline on its own.
        nested = {root for root in scope.roots if scope._leads_to(root) and not os.path.ismount(root)}
        return replace(scope, roots=scope.roots - nested)

    def without_paths(self, paths: Iterable[str]) -> "Scope":
        gone = frozenset(paths)
        roots = frozenset(root for root in self.roots if not enclosing(root, gone))
        return replace(self, roots=roots, removed=frozenset(p for p in self.removed | gone if enclosing(p, roots)))

    def following(self, moves: Iterable[tuple[str, str]]) -> "Scope":
        """What was removed from a folder stays removed when the folder's other files show that it has moved."""
        folders = {}
        for old, new in {(os.path.dirname(old), os.path.dirname(new)) for old, new in moves if self.removed}:
            while old != new:
                folders[old] = new
                if os.path.basename(old) != os.path.basename(new):
                    break
                old, new = os.path.dirname(old), os.path.dirname(new)
        places = {folders[top] + path[len(top) :] for path in self.removed if (top := enclosing(path, folders))}
        return replace(self, removed=self.removed | set(filter(os.path.exists, places)))

    def with_excludes(self, patterns: Iterable[str]) -> "Scope":
        patterns = list(map(self._within_root, patterns))
        # A repeated pattern moves to the end, where it overrides the others.
        scope = replace(self, excludes=tuple(reversed(dict.fromkeys(reversed([*self.excludes, *patterns])))))
        try:
            scope._patterns  # noqa: B018
        except (ValueError, re.error) as error:
            raise UsageError(f"--exclude takes gitignore patterns: {error}") from None
        return scope

    def passes_over(self, root: str, path: str, name: str, is_folder: bool) -> bool:
        """Whether a walk from this root leaves out this entry of a folder that it has entered."""
        if path in self.removed or name.startswith("._"):
            return True
        if is_folder and (name.startswith(".") or name.lower() in _SYSTEM_FOLDERS):
            return True
        return bool(self.excludes) and self._patterns.match_file(path[len(root) :].lstrip(os.sep) + "/" * is_folder)

    def _leaves_out(self, path: str, root: str, is_folder: bool = False) -> bool:
        for step in lineage(path):
            if step == root:
                break
            if self.passes_over(root, step, os.path.basename(step), is_folder or step != path):
                return True
        return False

    def gives_up(self, path: str) -> bool:
        """Whether a file is now excluded, and is there to be indexed again should that change."""
        return self._leaves_out(path, enclosing(path, self.roots) or path) and os.path.exists(path)

    def relative(self, path: str) -> str:
        """The path within its root, with forward slashes."""
        root = enclosing(path, self.roots)
        inner = path[len(root) :] if root and root != path else os.path.basename(path)
        return inner.lstrip(os.sep).replace(os.sep, "/")

    def _within_root(self, pattern: str) -> str:
        """A path as the shell completes it, from outside its root, would otherwise match nothing."""
        path = os.path.realpath(pattern)
        root = enclosing(os.path.dirname(path), self.roots)
        is_path = "/" in pattern.strip("/") and os.path.exists(pattern)
        if not (root and is_path) or os.path.exists(os.path.join(root, pattern.lstrip("/"))):
            return pattern
        return "/" + re.sub(r"[][*?\\]", r"\\\g<0>", self.relative(path))

    def _leads_to(self, path: str) -> bool:
        outer = enclosing(os.path.dirname(path), self.roots)
        if outer is None or outer == path or not os.path.exists(path):
            return False
        return not self._leaves_out(path, outer, os.path.isdir(path))

    @functools.cached_property
    def _patterns(self) -> Any:
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines(self.excludes)
