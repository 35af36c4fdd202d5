"""Compare a scan with the catalogue: what is new, edited, moved, gone, or only offline."""

import collections
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

from cbir.core.interface import command, option
from cbir.core.types import Confirm
from cbir.indexing.matching import match_files
from cbir.media.paths import enclosing
from cbir.media.scan import Scan
from cbir.media.scope import Scope
from cbir.store.folder import Store
from cbir.store.rows import Entry, Skip
from cbir.store.state import State

# Each is a least number of pictures, and a least share of their root.
_MANY_MISSING = ((1, 1.0), (3, 0.5), (10, 0.25), (1000, 0.0))
_MANY_CHANGED = (4, 0.9)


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
    """Pictures whose content was found at this path. It is their own path if only the file's dates changed."""
    gone: list[str] = field(default_factory=list)
    unchanged: int = 0
    still_skipped: list[Skip] = field(default_factory=list)
    copied_skips: list[Skip] = field(default_factory=list)
    """Those of them that have a new stat to store."""
    lapsed_skips: list[str] = field(default_factory=list)
    offline: list[Offline] = field(default_factory=list)
    doubts: dict[str, int] = field(default_factory=dict)
    """How many pictures each root that may be another drive is missing."""


def find_changes(found: Scan, state: State, store: Store, retry: bool, confirm: Confirm) -> Changes:
    """`state` has the scope of the scan."""
    skips, changes = store.files.skips(found.starts), Changes()
    differing, known, absent = _differences(found, store)
    changes.unchanged = len(found.files) - len(differing)
    changes.lapsed_skips = list(skips.keys() - found.files.keys())

    lasting_skips = {} if retry else {path: skip for path, skip in skips.items() if not skip.retry}
    unknown = [path for path in differing if path not in lasting_skips or skips[path].stat != found.files[path]]
    is_copy = False
    if unknown and store.catalogue.totals().pictures:
        same_size = store.catalogue.entries_of_size({found.files[path].bytes for path in unknown})
        changes.moved, is_copy = match_files(unknown, same_size, found, changes.unchanged)
    left, arrived = {entry.path for entry, _ in changes.moved}, {path for _, path in changes.moved}

    edited = []
    for path in differing:
        if path in arrived:
            continue
        skip, stat = lasting_skips.get(path), found.files[path]
        if skip and is_copy and (skip.stat.bytes, skip.stat.modified) == (stat.bytes, stat.modified):
            skip = skip._replace(stat=stat)
            changes.copied_skips.append(skip)
        if skip and skip.stat == stat:
            changes.still_skipped.append(skip)
        elif path in known and path not in left:
            edited.append(path)
        else:
            changes.new.append(path)

    missing = [path for path in absent if path not in left]
    lost = _lost_by_root(missing, found, state.scope, changes)
    doubted = _doubt_roots(lost, edited, store, state, confirm, changes)
    changes.doubts = {root: n for root, n in state.doubts.items() if not enclosing(root, found.starts)} | doubted
    # On another drive, a file with a known name is another picture.
    changes.edited = [path for path in edited if not enclosing(path, doubted)]
    return changes


def _differences(found: Scan, store: Store) -> tuple[list[str], set[str], list[str]]:
    """The files that are not as indexed, those of them that are indexed at all, and the indexed ones that are gone."""
    differing, known, absent = set(found.files), set[str](), set[str]()
    for path, stat in store.files.each_stat(found.starts):
        if (now := found.files.get(path)) == stat:
            differing.discard(path)
        else:
            (known if now else absent).add(path)
    return sorted(differing), known, sorted(absent)


def _doubt_roots(
    lost: dict[str, list[str]], edited: list[str], store: Store, state: State, confirm: Confirm, changes: Changes
) -> dict[str, int]:
    """Settle the lost pictures of each root. Returns the roots that keep theirs, with how many are in doubt."""
    if not (lost or edited):
        return {}
    replaced, totals, doubted = _totals_by_root(edited, state.scope), store.files.counts_by_root(state.scope.roots), {}
    for root in sorted({*lost, *filter(None, replaced)}):
        paths, total = lost.get(root, []), totals[root]
        count = len(paths) + replaced[root]
        # A doubt lasts, or another drive's pictures, once added, would make the missing share look small.
        is_doubtful = _looks_offline(len(paths), replaced[root], total) or count >= state.doubts.get(root, math.inf)
        finding = f"{count} of its {total} pictures are missing{' or replaced' if replaced[root] else ''}"
        if is_doubtful and not confirm(f"In {root}, {finding}. Forget their features?"):
            changes.offline.append(Offline(root, count, f"{finding}; {option('yes')} accepts that"))
            doubted[root] = count
        else:
            changes.gone += paths
    return doubted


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
            changes.offline.append(
                Offline(root, len(lost.pop(root)), f"it is not there; {command('cbir remove')} forgets it")
            )
    return lost


def _totals_by_root(paths: Iterable[str], scope: Scope) -> collections.Counter[str | None]:
    totals = collections.Counter[str | None]()
    for folder, count in collections.Counter(map(os.path.dirname, paths)).items():
        totals[enclosing(folder, scope.roots)] += count
    return totals


def _looks_offline(missing: int, replaced: int, total: int) -> bool:
    """So many changes look like an absent drive or another one, not like tidying up."""
    are_many_missing = any(missing >= max(count, share * total) for count, share in _MANY_MISSING)
    count, share = _MANY_CHANGED
    return are_many_missing or missing + replaced >= max(count, share * total)


def _has_entries(folder: str) -> bool:
    try:
        return bool(os.listdir(folder))
    except OSError:
        return False
