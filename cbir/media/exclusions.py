"""Gitignore patterns, and the paths that users give in their place."""

import functools
import os
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.media.paths import enclosing, lineage

_WILDCARD = r"[][*?\\]"


class Exclusion(NamedTuple):
    pattern: str
    base: str | None = None
    """The folder that the pattern is relative to; by default, each root."""

    @property
    def is_anchored(self) -> bool:
        """Whether it means something else under another base. A bare name matches at any depth."""
        return "/" in self.pattern.rstrip("/ ")

    def __str__(self) -> str:
        negation, body = _split_negation(self.pattern)
        return self.pattern if self.base is None else negation + os.path.join(self.base, body.lstrip("/"))


def is_excluded(exclusions: Sequence[Exclusion], root: str, path: str, is_folder: bool) -> bool:
    """Whether the last pattern that matches this very entry excludes it. As in git, its folders are judged apart."""
    for pattern, base in reversed(exclusions):
        folder = os.path.join(_composed(base or root), "")
        if (whole := _composed(path)).startswith(folder):
            matches, needs_folder = _compiled(pattern)
            if (is_folder or not needs_folder) and matches(whole[len(folder) :].replace(os.sep, "/")):
                return not pattern.startswith("!")
    return False


def parse_exclusion(text: str, roots: Collection[str]) -> list[Exclusion]:
    """A path as the shell completes it names that one place. Anything else is a pattern for every root.

    Where both readings name something, both hold: leaving out too much is the safer mistake.
    """
    _require_valid(text)
    negation, body = _split_negation(text)
    folder, name = _split_at_folder(os.path.expanduser(body))
    if not folder:
        return [Exclusion(text)]
    is_explicit = body.startswith(("./", "../", "~"))
    bases = _spellings(folder, roots)
    within_roots = {os.path.join(root, folder.lstrip("/")).rstrip("/") for root in roots}
    is_known = any(enclosing(base, roots) for base in bases) or os.path.lexists(os.path.join(folder, name))
    if os.path.exists(os.path.join(folder, name)):
        name = re.sub(_WILDCARD + "| $", r"\\\g<0>", name)
    as_path = [Exclusion(f"{negation}/{name}", base) for base in bases]
    if is_explicit:
        return as_path
    if not is_known or within_roots.intersection(bases):
        return [Exclusion(text)]
    return as_path + [Exclusion(text)] * any(map(os.path.isdir, within_roots))


def _split_negation(pattern: str) -> tuple[str, str]:
    return ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)


def _split_at_folder(text: str) -> tuple[str, str]:
    """The longest start of the text that is an existing folder, and the rest."""
    text = text.replace(os.sep, "/") if os.path.exists(text) else text
    slashes = [slash.start() for slash in re.finditer("/(?=[^/])", text) if slash.start()]
    for position in reversed(slashes):
        for form in ("NFC", "NFD"):
            for folder in (text[:position], unicodedata.normalize(form, text[:position])):  # type: ignore[arg-type]
                if os.path.isdir(folder):
                    return folder, text[position + 1 :]
    return "", text


def _spellings(folder: str, roots: Collection[str]) -> list[str]:
    """A root is known by where its links lead, but what lies behind a link within it by that link's name."""
    typed = os.path.abspath(folder)
    from_roots = (real + typed[len(top) :] for top in lineage(typed) if (real := os.path.realpath(top)) in roots)
    return sorted({os.path.realpath(folder), *from_roots})


def _require_valid(pattern: object) -> None:
    problem = None
    if not isinstance(pattern, str):
        problem = f"{pattern!r} is not text"
    elif re.search(r"(?<!\\)(\\\\)*\\$", pattern):
        problem = f"{pattern} ends in a backslash"
    elif not os.path.exists(pattern):
        ranges = re.findall(r"(\w)-(\w)", " ".join(re.findall(r"(?<!\\)\[(.+?)\]", pattern)))
        problem = next((f"the range {low}-{high} runs backwards" for low, high in ranges if low > high), None)
    if problem:
        raise UsageError(f"{option('exclude')} takes gitignore patterns: {problem}")


def _composed(text: str) -> str:
    """macOS writes é as two code points and a keyboard types one, and they must match."""
    return unicodedata.normalize("NFC", text)


@functools.lru_cache(maxsize=4096)
def _compiled(pattern: str) -> tuple[Callable[[str], object], bool]:
    """A test of a relative path, and whether the pattern is for folders alone."""
    from wcmatch import glob

    body = re.sub(r"(?<!\\) +$", "", _composed(_split_negation(pattern)[1]))
    needs_folder, body = body.endswith("/"), body.removesuffix("/")
    if not body or pattern.startswith("#"):
        return lambda path: False, False
    body = body.removeprefix("/") if "/" in body else f"**/{body}"
    body = re.sub(r"(?<=/)\*\*$", "**/*", body)  # everything inside a folder, and not the folder itself
    return glob.compile(body, flags=glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX).match, needs_folder
