"""Make a recipe, learning from a sample of the collection whatever the settings call for."""

import os
import random
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from cbir.core.arrays import Arrays
from cbir.core.errors import CbirError
from cbir.core.interface import option
from cbir.core.settings import Settings
from cbir.describe.extraction import choose_features
from cbir.describe.features import get_extractor
from cbir.describe.recipe import Recipe
from cbir.describe.saliency import get_measure
from cbir.describe.saliency.words import WORDS, train_codebook
from cbir.describe.vocabulary import Vocabulary, shipped_vocabulary, train_vocabulary
from cbir.media.images import load_picture
from cbir.media.suffixes import PICTURE_SUFFIXES, suffix
from cbir.workers.batch import BatchReader
from cbir.workers.threads import one_thread

_VOCABULARY_PICTURES, _VOCABULARY_FEATURES = 1000, 320_000
_STATISTICS_PICTURES, _CODEBOOK_FEATURES = 256, 64_000
_LEAST_PICTURES, _LEAST_FEATURES = 8, 2 * WORDS


def learn_recipe(settings: Settings, paths: Sequence[str], reader: BatchReader) -> Recipe:
    """`paths` are all the files found, and some may be no pictures."""
    learning = get_measure(settings.saliency).learning
    statistics = learn_statistics(settings, paths, reader) if learning else {}
    if settings.vocabulary == "own":
        return Recipe(settings, learn_vocabulary(settings, paths, reader), statistics)
    return Recipe(settings, shipped_vocabulary(settings.features), statistics)


def learn_vocabulary(
    settings: Settings,
    paths: Sequence[str],
    reader: BatchReader,
    *,
    pictures: int = _VOCABULARY_PICTURES,
    features: int = _VOCABULARY_FEATURES,
) -> Vocabulary:
    """Train on at most so many features, drawn evenly from at most so many pictures."""
    sample = _sample_descriptors(settings, _shuffled(paths, settings.seed), pictures, features, reader)
    descriptors = _stacked(sample, settings)
    del sample
    with one_thread():
        return train_vocabulary(descriptors, settings.seed, reader.progress)


def learn_statistics(
    settings: Settings,
    paths: Sequence[str],
    reader: BatchReader,
    *,
    labels: Mapping[str, str] | None = None,
    pictures: int = _STATISTICS_PICTURES,
) -> Arrays:
    """A codebook of 1,000 words, and whatever the measure learns over it, from at most so many pictures.

    `labels` gives each path's label, for a measure that needs them; by default, that is its subfolder.
    The result holds the assignment's width too, and `choose_features` takes it.
    """
    learning, paths = get_measure(settings.saliency).learning, _shuffled(paths, settings.seed)
    needs_labels = learning is not None and learning.needs_labels
    if needs_labels:
        labels = labels or folder_labels(paths)
        paths = _taking_turns(paths, labels)
        _require_classes(settings, [labels[path] for path in paths])
    sample = _sample_descriptors(settings, paths, pictures, _CODEBOOK_FEATURES, reader)
    descriptors = _stacked(sample, settings)
    if len(sample) < _LEAST_PICTURES or len(descriptors) < _LEAST_FEATURES:
        raise CbirError(
            f"the collection is too small for {settings.saliency} saliency to learn from: that needs "
            f"{_LEAST_PICTURES} pictures and {_LEAST_FEATURES:,} features, and there are {len(sample)} and "
            f"{len(descriptors):,}; add pictures, or use {option('saliency', 'gbvs')}"
        )
    reader.progress("Learning words", 0, 1)
    with one_thread():
        codebook = train_codebook(descriptors, settings.seed)
    reader.progress("Learning words", 1, 1)
    width = settings.soft_width or get_extractor(settings.features).soft_width
    words = {**codebook, "soft_width": np.array(width if settings.assignment == "soft" else 0.0)}
    if learning is None:
        return words

    job = partial(_events, settings, {**words, "soft_width": np.array(0.0)})
    events = reader.first_results(job, list(sample), len(sample), "Learning statistics")
    seen = np.zeros((len(events), WORDS * learning.events_a_word), bool)
    for row, found in zip(seen, events.values(), strict=True):
        row[found] = True
    sample_labels = [labels[path] for path in events] if labels and needs_labels else []
    if needs_labels:
        _require_classes(settings, sample_labels)
    return {**words, **learning.summarise(seen, sample_labels)}


def folder_labels(paths: Sequence[str]) -> dict[str, str]:
    """Each file's subfolder of the folder that holds all the pictures. Files that lie loose in that have none."""
    pictures = [path for path in paths if suffix(path) in PICTURE_SUFFIXES] or paths
    top = os.path.join(os.path.commonpath([os.path.dirname(path) for path in pictures]) if paths else "", "")
    parts = {path: path[len(top) :].split(os.sep) for path in paths if path.startswith(top)}
    return {path: names[0] for path, names in parts.items() if len(names) > 1}


def _require_classes(settings: Settings, labels: Sequence[str]) -> None:
    if len(set(labels)) < 2:
        raise CbirError(
            f"{settings.saliency} saliency learns from labels, and the pictures are not in two or more subfolders: "
            f"put each class in a subfolder of its own, or use another {option('saliency')}"
        )


def _shuffled(paths: Sequence[str], seed: int) -> list[str]:
    """In a seeded order, with the files that are unlikely to be pictures last."""
    order = random.Random(seed).sample(sorted(paths), len(paths))
    return sorted(order, key=lambda path: suffix(path) not in PICTURE_SUFFIXES)


def _taking_turns(paths: Sequence[str], labels: Mapping[str, str]) -> list[str]:
    """The labelled paths, one from each class in turn, so that a small class is in the sample too."""
    taken: dict[str, int] = {}
    turns = {}
    for path in paths:
        if path in labels:
            turns[path] = taken[labels[path]] = taken.get(labels[path], 0) + 1
    return sorted(turns, key=turns.__getitem__)


def _sample_descriptors(
    settings: Settings, paths: Sequence[str], pictures: int, features: int, reader: BatchReader
) -> dict[str, np.ndarray]:
    likely = sum(suffix(path) in PICTURE_SUFFIXES for path in paths) or len(paths)
    quota = max(1, features // max(1, min(pictures, likely)))
    drawing = Settings(settings.features, "uniform", max_features=quota, sampling="weighted", seed=settings.seed)
    choose_features(np.zeros((32, 32, 3), np.uint8), drawing).describe()  # compiles before the workers start
    most = min(pictures, 2 * likely)  # pictures under other names must not swell the sample
    return reader.first_results(partial(_descriptors, drawing), paths, most, "Sampling features")


def _stacked(sample: Mapping[str, np.ndarray], settings: Settings) -> np.ndarray:
    return np.concatenate([np.empty((0, get_extractor(settings.features).dimensions), np.float32), *sample.values()])


def _descriptors(settings: Settings, path: str) -> np.ndarray:
    return choose_features(load_picture(path).pixels, settings).describe()[0]


def _events(settings: Settings, words: Arrays, path: str) -> np.ndarray:
    learning = get_measure(settings.saliency).learning
    assert learning
    candidates = choose_features(load_picture(path).pixels, Settings(settings.features, "uniform"), words).candidates
    return np.unique(learning.events(candidates))
