"""Find the duplicates in an index: features and sketches propose pairs, and the pixels decide."""

import collections
import os
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cbir.core.errors import CbirError, PictureError, UsageError
from cbir.core.interface import option
from cbir.duplicates.files import File, Folders, present_files
from cbir.duplicates.groups import build_groups
from cbir.duplicates.judgement import Content
from cbir.duplicates.linking import Links, Pair
from cbir.duplicates.proposals import FeatureSearch, spans_folders
from cbir.duplicates.results import DuplicateGroup
from cbir.duplicates.sketches import Sketches, worth_sketching
from cbir.media.suffixes import OPTIONAL_SUFFIXES, suffix
from cbir.search.searcher import Searcher
from cbir.store.rows import Entry
from cbir.store.view import View
from cbir.workers.batch import BatchReader

_PICTURES_A_SEARCH = 8  # in one item of the workers' job, which reads their records together


def find_duplicates(
    searcher: Searcher, keep: Sequence[str], between: Sequence[str], reader: BatchReader
) -> list[DuplicateGroup]:
    """With the similar pictures, in the order of the best copies' paths."""
    view = searcher.view()
    indexed = set(view.snapshot.ids.tolist())
    entries = [e for e in view.store.catalogue.files() if e.id in indexed and suffix(e.path) not in OPTIONAL_SUFFIXES]
    kept, sides = Folders(keep, view.state), Folders(between, view.state)
    kept.include_link_targets()
    if between:
        entries = _in_two_folders(entries, sides)
    by_digest: dict[bytes | int, list[Entry]] = collections.defaultdict(list)
    for entry in entries:
        by_digest[entry.digest or entry.id].append(entry)
    contents = {}
    for files in present_files(list(by_digest.values()), view.state, reader):
        if files:
            files.sort(key=lambda file: _rank(file, kept))
            contents[files[0].entry.id] = Content(files, is_kept=bool(kept.holding(files[0].names)))
    links = Links(dict(sorted(contents.items())), reader)
    if len(contents) > 1:
        links.settle(_Proposer(searcher, view, contents, sides, reader))
    return build_groups(contents, links, kept, sides)


def _rank(file: File, kept: Folders) -> tuple[object, ...]:
    """Among identical files. Keeping only a link would keep nothing."""
    path = file.entry.path
    return not file.is_online, not kept.holding(file.names), os.path.islink(path), file.modified, len(path), path


def _in_two_folders(entries: Sequence[Entry], sides: Folders) -> list[Entry]:
    if len(sides.paths) != 2 or sides.paths[0] == sides.paths[1]:
        raise UsageError(f"{option('between')} takes two different folders")
    bits = [sides.holding([entry.path]) for entry in entries]
    for number, folder in enumerate(sides.paths):
        if 1 << number not in bits:
            raise CbirError(f"no indexed picture is in {folder}: index it first")
    return [entry for entry, bit in zip(entries, bits, strict=True) if bit]


class _Proposer:
    def __init__(
        self, searcher: Searcher, view: View, contents: Mapping[int, Content], sides: Folders, reader: BatchReader
    ) -> None:
        self._searcher, self._view, self._reader = searcher, view, reader
        self._sides = {
            id_: sides.holding([file.entry.path for file in content.files]) for id_, content in contents.items()
        }
        online = [content.files[0].entry for content in contents.values() if content.files[0].is_online]
        self._sketches = Sketches(worth_sketching(online, view), reader)

    def __call__(self, asking: Sequence[int], among: Sequence[int]) -> Iterator[Pair]:
        # Sketches come first, as their transforms are exact.
        for side in {self._sides[id_] for id_ in asking}:
            others = [id_ for id_ in among if not side or spans_folders(side, self._sides[id_])]
            yield from self._sketches.near([id_ for id_ in asking if self._sides[id_] == side], others)
        if self._view.recipe.extractor.dense:  # its features have no geometry to verify
            return
        search = FeatureSearch(self._searcher, np.array(among), np.array([self._sides[id_] for id_ in among]))
        search(asking[:1])  # compiles before the workers start
        parts = [asking[start : start + _PICTURES_A_SEARCH] for start in range(0, len(asking), _PICTURES_A_SEARCH)]
        for _, pairs in self._reader.outcomes(search, parts, "Searching"):
            if isinstance(pairs, PictureError):
                raise CbirError(f"the search for copies failed: {pairs.reason}")
            yield from pairs
