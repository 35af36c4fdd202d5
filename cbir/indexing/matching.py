"""Recognise files as pictures that the index already holds, reading as few of them as is safe."""

import collections
import os
from collections.abc import Mapping, Sequence

from cbir.core.errors import PictureError
from cbir.media.files import Stat, file_digest
from cbir.media.paths import enclosing
from cbir.media.scan import Scan
from cbir.store.rows import Entry

_FEWEST_FOR_A_COPY = 8
_MOST_SAMPLED, _NEWEST_SAMPLED = 16, 2
_NANOSECONDS_A_SECOND = 10**9


def match_files(
    paths: Sequence[str], same_size: Sequence[Entry], found: Scan, unchanged: int
) -> tuple[list[tuple[Entry, str]], bool]:
    """Pair files with pictures of the same content that are no longer as they were, where they were.

    `unchanged` counts the pictures that are. Also returns whether the collection looks copied or moved as a whole.
    """
    displaced = [entry for entry in same_size if _is_displaced(entry, found)]
    presumed = _presumed_digests(paths, displaced, found)
    is_copy = _is_plain_copy(presumed, found, unchanged)
    by_digest: dict[bytes, dict[str, Entry]] = collections.defaultdict(dict)
    for entry in displaced:
        by_digest[entry.digest][entry.path] = entry
    sizes = {entry.stat.bytes for entry in displaced}
    digests = {
        path: presumed[path] if is_copy and path in presumed else _digest(path)
        for path in paths
        if found.files[path].bytes in sizes
    }
    # Those that stayed go first, so that an identical file does not take their ids.
    pairs = [(by_digest[digest].pop(path), path) for path, digest in digests.items() if path in by_digest[digest]]
    stayed = {path for _, path in pairs}
    for path, digest in digests.items():
        if path not in stayed and (candidates := by_digest[digest]):
            pairs.append((candidates.pop(next(iter(candidates))), path))
    return pairs, is_copy


def _is_displaced(entry: Entry, found: Scan) -> bool:
    if now := found.files.get(entry.path):
        return now != entry.stat
    if enclosing(entry.path, found.starts) or not os.path.exists(entry.path):
        return True
    # Its folder may also have been moved, and have left a link behind.
    return os.path.realpath(entry.path) in found.files and not os.path.islink(entry.path)


def _presumed_digests(paths: Sequence[str], displaced: Sequence[Entry], found: Scan) -> dict[str, bytes]:
    """For the files that have a picture's size and date, and its path or, with a date to the nanosecond, its name."""

    def looks(path: str, stat: Stat) -> tuple[str, int, int]:
        is_precise = stat.modified % _NANOSECONDS_A_SECOND != 0
        return os.path.basename(path) if is_precise else path, stat.bytes, stat.modified

    namesakes: dict[tuple[str, int, int], dict[str, bytes]] = collections.defaultdict(dict)
    for entry in displaced:
        namesakes[looks(entry.path, entry.stat)][entry.path] = entry.digest
    presumed = {}
    for path in paths:
        digests = namesakes.get(looks(path, found.files[path]), {})
        if path in digests or len(set(digests.values())) == 1:
            presumed[path] = digests.get(path) or next(iter(digests.values()))
    return presumed


def _is_plain_copy(presumed: Mapping[str, bytes], found: Scan, unchanged: int) -> bool:
    """Copying a collection gives every file a new change time, and reading them all again could take hours.

    So when most files have one, a sample decides. It holds the latest, which is where a file that was replaced
    after the copy would be.
    """
    if len(presumed) < max(_FEWEST_FOR_A_COPY, unchanged):
        return False
    newest_first = sorted(presumed, key=lambda path: -found.files[path].changed)
    step = max(4, len(newest_first) // _MOST_SAMPLED)
    sample = newest_first[:_NEWEST_SAMPLED] + newest_first[step::step]
    return all(_digest(path) == presumed[path] for path in sample)


def _digest(path: str) -> bytes:
    try:
        return file_digest(path)
    except PictureError:  # it is reported when it is read as a new picture
        return b""
