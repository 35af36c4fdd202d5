"""Turn the links between contents into groups of files."""

import collections
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cbir.duplicates import transforms
from cbir.duplicates.files import File, Folders
from cbir.duplicates.judgement import BY_NAME, Content, Link
from cbir.duplicates.linking import Links
from cbir.duplicates.results import CONFIRMED, Copy, DuplicateGroup
from cbir.media.suffixes import RAW_SUFFIXES, suffix


def build_groups(contents: Mapping[int, Content], links: Links, kept: Folders, sides: Folders) -> list[DuplicateGroup]:
    members = collections.defaultdict(list)
    for link in links.confirmed.values():
        members[link.best].append(link)
    for link in _without_implied(_without_circles(links.similar())):
        members[link.best].append(link)
    groups = []
    for id_, content in contents.items():
        if id_ not in links.confirmed and (id_ in members or len(content.files) > 1):
            group = _with_raw_partners(_group(content, members[id_], contents, kept))
            groups.append(_across(group, sides) if sides.paths else group)
    return sorted((group for group in groups if len(group.pictures) > 1), key=lambda group: group.best.path)


def _without_circles(links: Sequence[Link]) -> list[Link]:
    """Three edits can each beat the next on a different merit. None is then the best, so the first takes the others."""
    beaten = collections.defaultdict(set)
    for link in links:
        beaten[link.best].add(link.other)

    def closes_a_circle(link: Link) -> bool:
        thirds = (third for third in beaten[link.other] if link.best in beaten[third])
        return link.relation in ("edited", "recoloured") and any(link.other < min(link.best, third) for third in thirds)

    return [_turned(link) if closes_a_circle(link) else link for link in links]


def _turned(link: Link) -> Link:
    boxes = np.array([transforms.apply(link.transform, box) for box in link.boxes])
    return Link(link.other, link.best, link.relation, BY_NAME, np.linalg.inv(link.transform), boxes)


def _without_implied(links: Sequence[Link]) -> Iterable[Link]:
    """Two pictures that already stand in one group are not listed together again."""
    wins = collections.Counter(link.best for link in links)
    groups: dict[int, set[int]] = collections.defaultdict(set)
    for link in sorted(links, key=lambda link: (-wins[link.best], link.best, link.other)):
        if not groups[link.best] & groups[link.other]:
            groups[link.other].add(link.best)
            yield link


def _group(best: Content, links: Sequence[Link], contents: Mapping[int, Content], kept: Folders) -> DuplicateGroup:
    def copy(file: File, relation: str, boxes: Iterable[np.ndarray] = ()) -> Copy:
        entry = file.entry
        if relation != "best" and not (file.is_online and best.files[0].is_online):
            relation = "unconfirmed"
        is_safe = relation != "best" and relation in CONFIRMED and not kept.holding(file.names)
        differences = [[(x, y) for x, y in (box * entry.size).round(1).tolist()] for box in boxes]
        return Copy(entry.path, relation, *entry.size, entry.stat.bytes, entry.id, is_safe, differences=differences)

    others = [copy(file, "identical") for file in best.files[1:]]
    for link in links:
        # Where a similar picture has identical files, those are a group of their own.
        files = contents[link.other].files if link.is_confirmed else contents[link.other].files[:1]
        others += [copy(file, link.relation, link.boxes) for file in files]
    order = [*CONFIRMED]
    others.sort(key=lambda copy: (order.index(copy.relation) if copy.relation in order else len(order), copy.path))
    return DuplicateGroup([copy(best.files[0], "best"), *others], _reason(best, links))


def _reason(best: Content, links: Sequence[Link]) -> str:
    deciding = [link for link in links if link.is_confirmed] or ([] if len(best.files) > 1 else links)
    if deciding:
        return "; ".join(dict.fromkeys(link.reason for link in deciding if link.reason != BY_NAME)) or BY_NAME
    if best.is_kept:
        return "it is in a folder to keep"
    first, second = best.files[:2]
    return "it is the oldest" if first.modified < second.modified else BY_NAME


def _with_raw_partners(group: DuplicateGroup) -> DuplicateGroup:
    """A RAW file and a picture of its name are one picture: from its own folder first, then from any.

    The other picture stands for both, and is never offered for deletion.
    """
    pictures = list(group.pictures)
    for place in (os.path.dirname, lambda path: ""):
        raws = {(place(copy.path), _stem(copy)): copy for copy in reversed(pictures) if _is_raw(copy)}
        for copy in [copy for copy in pictures if not _is_raw(copy) and not copy.raw]:
            if raw := raws.pop((place(copy.path), _stem(copy)), None):
                earlier, later = sorted((pictures.index(raw), pictures.index(copy)))
                pictures[earlier] = replace(copy, relation=pictures[earlier].relation, safe=False, raw=raw.path)
                del pictures[later]
    return replace(group, pictures=pictures)


def _across(group: DuplicateGroup, sides: Folders) -> DuplicateGroup:
    """Only the pictures that pair with one in the other folder. Confirmed copies may do so by way of the best."""
    own = sides.holding([group.best.path])
    is_across = {copy.path: sides.holding([copy.path]) != own for copy in group.pictures}
    has_copy_across = any(is_across[copy.path] and copy.relation in CONFIRMED for copy in group.pictures)
    pictures = [
        copy for copy in group.pictures[1:] if is_across[copy.path] or (has_copy_across and copy.relation in CONFIRMED)
    ]
    return replace(group, pictures=[group.best, *pictures])


def _is_raw(copy: Copy) -> bool:
    return suffix(copy.path) in RAW_SUFFIXES


def _stem(copy: Copy) -> str:
    return os.path.basename(copy.path).partition(".")[0].casefold()
