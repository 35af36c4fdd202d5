"""A folder with a subfolder for each class, and the category model that it teaches."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from cbir.classify.categories import CategoryModel, Fitting, cross_validate, fit_classes
from cbir.classify.histograms import CategoryRecipe, describe
from cbir.classify.sampling import at_most, require_enough
from cbir.classify.validation import Confusion, held_out_folds
from cbir.core.arrays import Arrays
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.settings import Settings
from cbir.core.types import PathName
from cbir.describe.clustering import kmeans
from cbir.describe.saliency import get_measure
from cbir.indexing.learning import learn_statistics
from cbir.media.files import file_digest
from cbir.media.images import load_picture
from cbir.media.scan import existing_paths, list_files
from cbir.media.scope import Scope
from cbir.media.suffixes import PICTURE_SUFFIXES, suffix
from cbir.store.folder import Store
from cbir.workers.batch import BatchReader

MOST_CLASSES = 500
MOST_PICTURES = 8000
"""In all. Beyond it, the larger classes are sampled."""

_WORDS_A_PICTURE = 6
_FEWEST_SOURCES = 8  # that words can be learnt from
_GLANCE = 32  # pixels: enough to learn whether a file can be read


def read_classes(folder: PathName, reader: BatchReader) -> dict[str, str]:
    """The label of each distinct, readable picture, by path."""
    (root,) = existing_paths([folder])
    places = _class_folders(root, reader)
    files = {label: list_files([place]) for label, place in places.items()}
    share = _fair_share([len(paths) for paths in files.values()])
    listed = [(path, label) for label, paths in files.items() for path in at_most(share, paths)]
    copies: dict[bytes, list[str]] = {}
    labels: dict[str, set[str]] = {}
    for path, label in listed:
        labels.setdefault(path, set()).add(label)
    for path, digest in reader.results(_digest_if_readable, list(labels), "Checking"):
        copies.setdefault(digest, []).append(path)

    kept = {}
    for first, *others in copies.values():
        claimed = sorted(labels[first].union(*(labels[path] for path in others)))
        if len(claimed) == 1:
            kept[first] = claimed[0]
        else:
            reader.skip(first, f"it is in several classes ({', '.join(claimed)})")
        for path in others:
            reader.skip(path, f"it is a copy of {first}")
    counts = Counter(kept.values())
    for label, place in places.items():
        require_enough(counts[label], f"the class {label} ({place})", files[label], reader.skipped)
    return kept


def train_categories(
    labels: Mapping[str, str], recipe: CategoryRecipe, reader: BatchReader
) -> tuple[CategoryModel, Confusion]:
    """The model of all the pictures, and how it did on a quarter of them before it was fitted to those too."""
    paths, names = list(labels), sorted(set(labels.values()))
    classes = np.array([names.index(label) for label in labels.values()])
    held = held_out_folds(classes, recipe.seed)[-1]
    # Held-out pictures teach no words either: they would get words of their own, as a new picture never does.
    sources = [paths[row] for row in np.argsort(held, kind="stable")[: max(_FEWEST_SOURCES, (~held).sum())]]
    statistics = [_learn(settings, sources, labels, reader) for settings in recipe.channels]
    job = partial(_histogram, recipe, statistics)
    found = dict(reader.results(job, paths, "Describing"))
    if lost := [path for path in paths if path not in found]:
        raise CbirError(f"{lost[0]} could no longer be read during training: train again")
    histograms = np.stack([found.pop(path) for path in paths])
    reader.progress("Fitting", 0, 1)
    confusion = cross_validate(histograms, classes, names, [held], Fitting())
    model = CategoryModel(names, recipe, statistics, fit_classes(histograms, classes, Fitting()))
    reader.progress("Fitting", 1, 1)
    return model, confusion


def _learn(settings: Settings, paths: Sequence[str], labels: Mapping[str, str], reader: BatchReader) -> Arrays:
    try:
        statistics = learn_statistics(settings, paths, reader, labels=labels)
    except CbirError as error:  # its advice is for an index
        raise CbirError(
            f"{len(labels)} pictures have too few {settings.features} features to learn words from: "
            f"add pictures, or choose other {option('features')}"
        ) from error
    words = _WORDS_A_PICTURE * len(paths)
    if words >= len(statistics["codebook"]) or get_measure(settings.saliency).learning:
        return statistics
    # Few pictures need few words, and the words are most of a model's bytes.
    return {**statistics, "codebook": kmeans(statistics["codebook"], words, settings.seed).astype(np.float16)}


def _class_folders(root: str, reader: BatchReader) -> dict[str, str]:
    if not os.path.isdir(root):
        raise CbirError(f"{root} is not a folder: name one that has a subfolder of pictures for each class")
    places = {}
    with os.scandir(root) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if Scope().passes_over(root, entry.path, entry.name, entry.is_dir()):
                continue
            if entry.is_dir() and not Store.exists(Path(entry.path)):
                places[entry.name] = entry.path
            elif suffix(entry.name) in PICTURE_SUFFIXES:
                reader.skip(entry.path, "it is in no class's subfolder")
    if len(places) < 2:
        has = f"only one class, {next(iter(places))}" if places else "no subfolders"
        raise CbirError(f"{root} has {has}: give it a subfolder of pictures for each of two or more classes")
    if len(places) > MOST_CLASSES:
        raise CbirError(f"{root} has {len(places)} subfolders, and the limit is {MOST_CLASSES} classes: merge some")
    return places


def _fair_share(sizes: Sequence[int]) -> int:
    """The cap on a class that brings the total within the limit."""
    caps = np.arange(1, MOST_PICTURES + 1)
    return int(caps[np.minimum.outer(caps, sizes).sum(axis=1) <= MOST_PICTURES][-1])


def _digest_if_readable(path: str) -> bytes:
    load_picture(path, _GLANCE)
    return file_digest(path)


def _histogram(recipe: CategoryRecipe, statistics: Sequence[Arrays], path: str) -> np.ndarray:
    return describe(load_picture(path).pixels, recipe, statistics)
