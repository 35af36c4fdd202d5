"""An object's training examples: from folders, a table of boxes, and the index itself."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from cbir.classify.objects import Example, likely_positives
from cbir.classify.regions import within
from cbir.classify.sampling import at_most, require_enough
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.records import EMBEDDING, Record
from cbir.core.settings import Settings
from cbir.core.types import Box, PathName
from cbir.describe.extraction import embed, read_file, warm_up
from cbir.describe.recipe import Recipe
from cbir.describe.selection import survives
from cbir.media.images import load_picture
from cbir.media.scan import list_files
from cbir.media.tables import Row, read_table
from cbir.store.folder import Store
from cbir.workers.batch import BatchReader

MOST_PICTURES = 2000
"""Of each kind. More are sampled."""

_EDGES = ("x1", "y1", "x2", "y2")
_FEATURES_A_PICTURE = 1000
_DRAWN_NEGATIVES = 200
_MOST_EMBEDDED_BOXES, _LEAST_BOX_SIDE = 3, 16  # of a picture, and in pixels

log = logging.getLogger("cbir")


@dataclass(frozen=True)
class ExampleLoader:
    recipe: Recipe
    reader: BatchReader
    as_stored: bool = False
    """Learn only from the features that the index would keep. Beside negatives drawn from the index, any others
    would mark the positives by how they were selected, and not by what they show."""
    seen: dict[bytes, str] = field(default_factory=dict)
    """The path of each example by its digest: a copy would teach nothing, and flatter the held-out figures."""

    def positives(self, paths: Sequence[str], boxes: dict[str, list[Row]], what: str) -> list[Example]:
        examples, corners = {}, {}
        for path, record in self._records(paths, "Reading positives"):
            edges = [_box(row, record.size) for row in boxes.get(path, ())]
            inside = np.any([within(record.features["geometry"], box) for box in edges], axis=0) if edges else True
            if example := self._example(path, record, True, inside):
                examples[path] = example
                if edges and example.embeddings:
                    corners[path] = [tuple(np.rint(box * (*record.size, *record.size))) for box in edges]
        job = partial(_box_embeddings, self.recipe.settings, corners)
        for path, embeddings in self.reader.results(job, list(corners), "Reading boxes"):
            examples[path] = replace(examples[path], embeddings=examples[path].embeddings + embeddings)
        require_enough(len(examples), what, paths, self.reader.skipped)
        if whole := [path for path in self.seen.values() if boxes and path not in boxes]:
            log.warning("%d of the positives have no box, and count whole, such as %s", len(whole), whole[0])
        return list(examples.values())

    def negatives(self, paths: Sequence[str], what: str) -> list[Example]:
        found = (self._example(path, record, False) for path, record in self._records(paths, "Reading negatives"))
        examples = [example for example in found if example]
        require_enough(len(examples), what, paths, self.reader.skipped)
        return examples

    def drawn_negatives(self, store: Store, positives: list[Example]) -> list[Example]:
        """Indexed pictures, less the positives and those that resemble them."""
        others = {e.digest or e.id: e.id for e in store.catalogue.entries() if e.digest not in self.seen}
        records = store.catalogue.records_by_id(at_most(max(_DRAWN_NEGATIVES, len(positives)), list(others.values())))
        drawn = [Example(False, r.features, r.features, _embedding(r)) for r in records.values() if len(r.features)]
        require_enough(len(drawn), f"with no {option('negative')}, the rest of the index", (), ())
        suspect = likely_positives(positives + drawn, self.recipe)[len(positives) :]
        return [example for example, is_suspect in zip(drawn, suspect, strict=True) if not is_suspect]

    def _records(self, paths: Sequence[str], stage: str) -> Iterator[tuple[str, Record]]:
        settings = self.recipe.settings
        cap = settings.max_features and max(settings.max_features, _FEATURES_A_PICTURE)
        generous = replace(self.recipe, settings=self.recipe.query_settings(cap))
        warm_up(generous)
        for path, (record, digest) in self.reader.results(partial(read_file, generous), paths, stage):
            if digest in self.seen:
                self.reader.skip(path, f"it is a copy of {self.seen[digest]}")
            else:
                self.seen[digest] = path
                yield path, record

    def _example(
        self, path: str, record: Record, is_positive: bool, inside: np.ndarray | bool = True
    ) -> Example | None:
        features = record.features
        is_stored = survives(record.ranks, features["saliency"], self.recipe.settings)
        training = features[(is_stored | (not self.as_stored)) & inside]
        if not len(training):
            self.reader.skip(path, f"{'its box' if len(features) else 'it'} is too plain or small to hold a feature")
            return None
        return Example(is_positive, training, features[is_stored], _embedding(record))


def _embedding(record: Record) -> tuple[np.ndarray, ...]:
    return (record.descriptors[EMBEDDING],) if EMBEDDING in record.descriptors else ()


def _box_embeddings(settings: Settings, boxes: Mapping[str, Sequence[Box]], path: str) -> tuple[np.ndarray, ...]:
    shown = [box for box in boxes[path] if min(box[2] - box[0], box[3] - box[1]) >= _LEAST_BOX_SIDE]
    return tuple(embed(load_picture(path, box=box).pixels, settings) for box in shown[:_MOST_EMBEDDED_BOXES])


def files_in(places: Sequence[PathName], without: Sequence[str] = ()) -> list[str]:
    return at_most(MOST_PICTURES, sorted(set(list_files(places)) - set(without)))


def read_boxes(table: PathName, name: str, positives: Sequence[str]) -> dict[str, list[Row]]:
    """The rows that apply to each positive. Where boxes have labels, the object's name picks among them."""
    rows: dict[str, list[Row]] = {}
    for row in read_table(table, ("path", *_EDGES), ("label",)):
        rows.setdefault(row.file(), []).append(row)
    boxes = {path: rows[real] for path in positives if (real := os.path.realpath(path)) in rows}
    if not boxes:
        raise CbirError(f"no row of {table} names one of the positives: check its paths, such as {next(iter(rows))}")
    labels = {row["label"].casefold() for found in boxes.values() for row in found} - {""}
    if len(labels) < 2:
        return boxes
    if name.casefold() not in labels:
        raise CbirError(
            f"the boxes in {table} have several labels ({', '.join(sorted(labels))}): "
            "name the model after one of them, or remove the label column to use them all"
        )
    chosen = {path: [r for r in found if r["label"].casefold() == name.casefold()] for path, found in boxes.items()}
    return {path: found for path, found in chosen.items() if found}


def _box(row: Row, size: tuple[int, int]) -> np.ndarray:
    """The row's edges, from 0 to 1."""
    edges = np.array([row.number(edge) for edge in _EDGES])
    box = f"the box {','.join(f'{edge:g}' for edge in edges)}"
    if (edges[2:] <= edges[:2]).any() or edges.max() <= 1:  # the latter are fractions
        raise row.error(f"{box} is empty: give two corners in pixels, with x1 < x2 and y1 < y2")
    if (edges[:2] < 0).any() or (edges[2:] > size).any():
        raise row.error(f"{box} is outside its picture, {row['path']}: keep it within 0,0,{size[0]},{size[1]}")
    return edges / (*size, *size)
