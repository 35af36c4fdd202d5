"""Group exact copies and verified near-copies, from stored features alone."""

import collections
import functools
import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from cbir.core.progress import Progress, tracked
from cbir.core.records import Record
from cbir.describe.extraction import QueryFeatures
from cbir.duplicates.copies import FULL_CAP, Link, link_copies
from cbir.media.suffixes import RAW_SUFFIXES, suffix
from cbir.search.lookup import budgeted_search
from cbir.search.ranking import best_slots
from cbir.search.verification import Fit, verify
from cbir.search.votes import cast_votes
from cbir.store.folder import Store
from cbir.store.rows import Entry
from cbir.store.view import View

_SHORTLIST = 8
_FEWEST_INLIERS = 4
_NANOSECONDS_A_SITTING = 60 * 10**9  # files written within a minute were probably copied together
_PADDING_PENALTY = 0.9  # so that at equal resolution the picture without padding is the better

log = logging.getLogger("cbir")


@dataclass(frozen=True)
class Copy:
    """One picture of a group."""

    path: str
    relation: str
    """To the group's best: "best", "identical" (the same bytes), "whole" (the same scene) or "part" (a crop)."""
    width: int
    height: int
    bytes: int
    id: int
    raw: str | None = None
    """The camera RAW file that is one picture with this one."""


@dataclass(frozen=True)
class DuplicateGroup:
    pictures: list[Copy]
    """The best copy first."""

    @property
    def best(self) -> Copy:
        return self.pictures[0]

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best.path, "pictures": [asdict(copy) for copy in self.pictures]}


class _Scenes:
    """Sets of slots that show the same whole scene, and which of those scenes are parts of which."""

    def __init__(self, slots: int) -> None:
        self.labels = np.arange(slots)
        self.shares = np.ones(slots)
        """How much of each frame is scene, and not padding."""
        self._parts: list[tuple[int, int]] = []

    def join(self, first: int, second: int, link: Link) -> None:
        outer, inner = (first, second) if link.first_is_outer else (second, first)
        if not link.is_whole:
            self._parts.append((outer, inner))
            return
        outers, inners = self.labels == self.labels[outer], self.labels == self.labels[inner]
        share = link.scene_share * _PADDING_PENALTY if link.scene_share < 1 else 1
        ratio = share * self.shares[inner] / self.shares[outer]
        self.shares[outers if ratio < 1 else inners] *= min(ratio, 1 / ratio)
        self.labels[inners] = self.labels[outer]

    def families(self) -> Iterator[list[int]]:
        """Each widest scene's label, then those of its parts. A part of two scenes does not join them."""
        parts = collections.defaultdict(set)
        for outer, inner in self._parts:
            if self.labels[outer] != self.labels[inner]:
                parts[int(self.labels[outer])].add(int(self.labels[inner]))
        is_part, taken = set().union(*parts.values()), set()
        for widest in sorted(set(self.labels.tolist()), key=lambda label: (label in is_part, label)):
            family = [] if widest in taken else [widest]
            taken.add(widest)
            for label in family:
                family += sorted(parts[label] - taken)
                taken |= parts[label]
            yield family


def find_duplicates(store: Store, view: View, progress: Progress) -> list[DuplicateGroup]:
    """In the order of their best copies' paths."""
    slot_of = {id_: slot for slot, id_ in enumerate(view.snapshot.ids.tolist())}
    entries = [entry for entry in store.catalogue.entries() if entry.id in slot_of]
    # One slot stands for all the files with the same content.
    first_slots: dict[bytes, int] = {}
    files = collections.defaultdict(list)
    for entry in entries:
        files[first_slots.setdefault(entry.digest, slot_of[entry.id])].append(entry)

    scenes = _Scenes(len(view.snapshot))
    if view.recipe.extractor.dense:
        log.warning("Dense features cannot verify a near-copy, so only identical files are listed.")
    else:
        _link_all(store, view, list(files), scenes, progress)

    members: dict[int, list[tuple[Entry, float]]] = collections.defaultdict(list)
    for slot, identical in files.items():
        members[int(scenes.labels[slot])] += [
            (entry, math.prod(entry.size) * scenes.shares[slot]) for entry in identical
        ]
    groups = (
        _group([members[label] for label in family])
        for family in scenes.families()
        if sum(len(members[label]) for label in family) > 1
    )
    return sorted((group for group in groups if len(group.pictures) > 1), key=lambda group: group.best.path)


def _link_all(store: Store, view: View, slots: list[int], scenes: _Scenes, progress: Progress) -> None:
    @functools.lru_cache(maxsize=256)
    def record(slot: int) -> Record | None:
        """None if a writer has removed the picture meanwhile."""
        return view.records([slot]).get(slot)

    if 0 < (cap := view.recipe.settings.max_features) < 0.75 * FULL_CAP:
        log.warning(f"With {cap} features a picture some near-copies are missed. {FULL_CAP} find nearly all.")
    is_searched, judged = np.isin(np.arange(len(view.snapshot)), slots), set()
    for slot in tracked(slots, len(slots), "Comparing", progress):
        if not (own := record(slot)) or len(own.features) < _FEWEST_INLIERS:
            continue
        # Leaving out the copies found so far lets the shortlist reach past a large set of them.
        for other, fit in _candidates(own, view, is_searched & (scenes.labels != scenes.labels[slot])):
            if (other, slot) in judged or scenes.labels[other] == scenes.labels[slot] or not (found := record(other)):
                continue
            if link := link_copies(own, found, fit, cap):
                scenes.join(slot, other, link)
                judged.add((slot, other))


def _candidates(record: Record, view: View, eligible: np.ndarray) -> list[tuple[int, Fit]]:
    snapshot, probes = view.snapshot, QueryFeatures.of(record.features)
    hits = budgeted_search(probes, snapshot)
    matches = cast_votes(hits.subset(eligible[hits.slot]), probes, view.recipe.vocabulary.idf, snapshot.feature_counts)
    shortlist = best_slots(matches.votes, _SHORTLIST, matches.votes > 0)
    fits = verify(matches, shortlist, probes.geometry, record.size, snapshot)
    return [(slot, fit) for slot, fit in fits.items() if fit.inliers >= _FEWEST_INLIERS]


def _group(scenes: Sequence[Sequence[tuple[Entry, float]]]) -> DuplicateGroup:
    """From the widest scene's files and then its parts', each with its pixels of scene."""
    entries, whole = [entry for scene in scenes for entry in _best_first(scene)], {entry for entry, _ in scenes[0]}
    raws = _raw_partners(entries)
    is_part = {entry: not whole & {entry, raws.get(entry)} for entry in entries}
    # The index knows only the size of a RAW file's preview, but nothing made from it has more.
    pictures = sorted(
        (entry for entry in entries if entry not in raws.values()),
        key=lambda entry: (is_part[entry], not (entry in raws or _is_raw(entry))),
    )
    copies = []
    for entry in pictures:
        relation = "identical" if entry.digest == pictures[0].digest else "part" if is_part[entry] else "whole"
        raw = raws[entry].path if entry in raws else None
        copies.append(Copy(entry.path, relation, *entry.size, entry.stat.bytes, entry.id, raw))
    return DuplicateGroup([replace(copies[0], relation="best"), *copies[1:]])


def _best_first(files: Sequence[tuple[Entry, float]]) -> list[Entry]:
    """By pixels of scene. Among equals the original is the likely one: not far smaller, and not written later."""
    most = max(pixels for _, pixels in files)
    largest = max(entry.stat.bytes for entry, pixels in files if pixels == most)
    sound = [entry for entry, pixels in files if pixels == most and entry.stat.bytes >= largest / 2]
    early = min(entry.stat.modified for entry in sound) + _NANOSECONDS_A_SITTING

    def faults(file: tuple[Entry, float]) -> tuple[Any, ...]:
        entry, (size, modified, _) = file[0], file[0].stat
        is_link = os.path.islink(entry.path)  # keeping only a link would keep nothing
        return -file[1], size < largest / 2, modified > early, -size, is_link, len(entry.path), entry.path

    return [entry for entry, _ in sorted(files, key=faults)]


def _raw_partners(entries: Sequence[Entry]) -> dict[Entry, Entry]:
    """The RAW file of each picture that has one of its name: from its own folder first, then from any."""
    partners: dict[Entry, Entry] = {}
    for place in (os.path.dirname, lambda path: ""):
        names = {e: (place(e.path), os.path.basename(e.path).partition(".")[0].casefold()) for e in entries}
        single = {names[entry]: entry for entry in entries if _is_raw(entry) and entry not in partners.values()}
        for entry in entries:
            if not _is_raw(entry) and entry not in partners and names[entry] in single:
                partners[entry] = single.pop(names[entry])
    return partners


def _is_raw(entry: Entry) -> bool:
    return suffix(entry.path) in RAW_SUFFIXES
