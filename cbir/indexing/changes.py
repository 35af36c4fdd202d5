"""Compare a scan with the catalogue: what is new, edited, moved, gone, or only offline."""

import collections
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from cbir.core.errors import PictureError
from cbir.core.types import Confirm
from cbir.media.scan import Scan
from cbir.media.scope import Scope, enclosing
from cbir.store.catalogue import Entry, Skip, Stat
from cbir.store.database import Database


@dataclass(frozen=True)
class Offline:
    """A root whose missing pictures stay in the index."""

    path: str
    pictures: int
    reason: str


@dataclass
class Changes:
    new: list[str] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    moved: list[tuple[Entry, str]] = field(default_factory=list)
    """Pictures whose content was found at this path. It is their own path if only the file's date changed."""
    gone: list[str] = field(default_factory=list)
    unchanged: int = 0
    still_skipped: list[Skip] = field(default_factory=list)
    lapsed_skips: list[str] = field(default_factory=list)
    offline: list[Offline] = field(default_factory=list)
    doubts: dict[str, int] | None = None
    """How many pictures each root that may be another drive is missing, if that has to be stored anew."""


def find_changes(found: Scan, scope: Scope, database: Database, retry: bool, confirm: Confirm) -> Changes:
    with database.reading() as catalogue:
        known, skips, doubts = catalogue.stats(), catalogue.skips(), catalogue.get("doubts", {})
    changes = Changes()
    differing = sorted(path for path, stat in found.files.items() if known.get(path) != stat)
    changes.unchanged = len(found.files) - len(differing)
    to_read = []
    for path in differing:
        skip = skips.get(path)
        if skip and skip.stat == found.files[path] and not (retry or skip.retry):
            changes.still_skipped.append(skip)
        else:
            to_read.append(path)
    changes.lapsed_skips = [p for p in skips.keys() - found.files.keys() if enclosing(p, found.starts)]

    if to_read and known:
        with database.reading() as catalogue:
            same_size = catalogue.entries_of_size({found.files[path][0] for path in to_read})
        changes.moved = _moves(to_read, same_size, found)
    left, arrived = {entry.path for entry, _ in changes.moved}, {path for _, path in changes.moved}
    missing = [p for p in known.keys() - found.files.keys() - left if enclosing(p, found.starts)]
    to_read = [path for path in to_read if path not in arrived]
    changes.new = [path for path in to_read if path not in known or path in left]
    edited = [path for path in to_read if path in known and path not in left]
    lost, replaced, held = _lost_by_root(missing, found, scope, changes), _totals_by_root(edited, scope), {}
    totals = _totals_by_root(known if lost or edited else (), scope)
    for root in sorted({*lost, *filter(None, replaced)}):
        paths, total = lost.get(root, []), totals[root]
        count = len(paths) + replaced[root]
        # A doubt lasts, or another drive's pictures, once added, would make the missing share look small.
        is_doubtful = _looks_offline(len(paths), replaced[root], total) or count >= doubts.get(root, math.inf)
        state = f"{count} of its {total} pictures are missing" + " or replaced" * bool(replaced[root])
        if is_doubtful and not confirm(f"In {root}, {state}. Forget their features?"):
            changes.offline.append(Offline(root, count, f"{state}; --yes accepts that"))
            held[root] = count
        else:
            changes.gone += paths
    lasting = {root: count for root, count in doubts.items() if not enclosing(root, found.starts)} | held
    changes.doubts = None if lasting == doubts else lasting
    changes.edited = [path for path in edited if not enclosing(path, held)]  # on another drive, it is another picture
    return changes


def _moves(paths: list[str], same_size: list[Entry], found: Scan) -> list[tuple[Entry, str]]:
    """Pair files with pictures of the same content that are no longer as they were, where they were."""
    by_digest: dict[bytes, dict[str, Entry]] = collections.defaultdict(dict)
    digests_by_name: dict[tuple[str, Stat], set[bytes]] = collections.defaultdict(set)
    sizes = set()
    for entry in same_size:
        now = found.files.get(entry.path)
        if now != entry.stat and (now or enclosing(entry.path, found.starts) or _is_vacated(entry.path, found)):
            by_digest[entry.digest][entry.path] = entry
            digests_by_name[os.path.basename(entry.path), entry.stat].add(entry.digest)
            sizes.add(entry.stat.bytes)
    moves = []
    for path in paths:
        stat = Stat(*found.files[path])
        if stat.bytes not in sizes:
            continue
        # The same name, size and time to the nanosecond: a moved collection need not be read again.
        namesakes = digests_by_name.get((os.path.basename(path), stat), set())
        is_telling = len(namesakes) == 1 and stat.modified % 1_000_000_000
        candidates = by_digest.get(next(iter(namesakes)) if is_telling else _digest(path))
        if candidates:
            moves.append((candidates.pop(path if path in candidates else next(iter(candidates))), path))
    return moves


def _is_vacated(path: str, found: Scan) -> bool:
    """Its folder may also have been moved, and have left a link behind."""
    return not os.path.exists(path) or (os.path.realpath(path) in found.files and not os.path.islink(path))


def _digest(path: str) -> bytes:
    from cbir.media.images import file_digest

    try:
        return file_digest(path)
    except PictureError:  # it is reported when it is read as a new picture
        return b""


def _lost_by_root(missing: list[str], found: Scan, scope: Scope, changes: Changes) -> dict[str, list[str]]:
    """Settle the missing pictures whose fate is plain, and return those that are gone from a readable root."""
    lost, unreachable = collections.defaultdict(list), collections.Counter[str]()
    for path in missing:
        root = enclosing(path, scope.roots) or path
        if scope.gives_up(path):
            changes.gone.append(path)
        elif place := enclosing(path, found.unreadable):
            unreachable[place] += 1
        else:
            lost[root].append(path)
    changes.offline = [Offline(place, count, found.unreadable[place]) for place, count in unreachable.items()]
    for root, paths in list(lost.items()):
        if paths == [root] and _has_entries(os.path.dirname(root)):  # a file named alone, and since deleted
            changes.gone += lost.pop(root)
        elif not os.path.exists(root):
            changes.offline.append(Offline(root, len(lost.pop(root)), "it is not there; `cbir remove` forgets it"))
    return lost


def _totals_by_root(paths: Iterable[str], scope: Scope) -> collections.Counter[str | None]:
    totals = collections.Counter[str | None]()
    for folder, count in collections.Counter(map(os.path.dirname, paths)).items():
        totals[enclosing(folder, scope.roots)] += count
    return totals


def _looks_offline(missing: int, replaced: int, total: int) -> bool:
    """So many changes look like an absent drive or another one, not like tidying up."""
    many = min(max(total, 1), max(3, total / 2), max(10, total / 4), 1000)
    return missing >= many or missing + replaced >= max(4, 0.9 * total)


def _has_entries(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError:
        return False
