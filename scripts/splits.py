"""Seeded training and test pictures, for the classifiers' benchmark and the papers' experiments."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cbir.media.images import load_picture
from cbir.media.tables import read_table
from scripts.common import DATA, pictures

OBJECTS = ("horses", "flowers", "faces")
SCENES_A_CLASS = 100

_EDGES = ("x1", "y1", "x2", "y2")
_COVER = 0.3


@dataclass(frozen=True)
class ObjectSplit:
    positives: list[str]
    negatives: list[str]
    test_positives: list[str]
    test_negatives: list[str]
    boxes: dict[str, list[tuple]]
    cover: float
    """The mean share of a test positive that its boxes cover."""


def object_split(name, seed=0, train=100, test=40):
    """The test positives are those whose object covers closest to 30%. The seed draws the rest."""
    boxes = {path: [] for path in pictures(f"objects/{name}")}
    for row in read_table(DATA / "objects" / "boxes.csv", ("path", *_EDGES)):
        boxes.get(row.file(), []).append(tuple(map(row.number, _EDGES)))
    cover = {
        path: sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in found) / np.prod(load_picture(path, 16).size)
        for path, found in boxes.items()
    }
    closest = sorted(cover, key=lambda path: abs(cover[path] - _COVER))
    random = np.random.default_rng(seed)
    negatives = random.permutation(pictures("objects/negatives")).tolist()
    positives = random.permutation(closest[test:]).tolist()
    mean_cover = float(np.mean([cover[path] for path in closest[:test]]))
    return ObjectSplit(positives[:train], negatives[test:][:train], closest[:test], negatives[:test], boxes, mean_cover)


def class_split(name, seed=0, most=None):
    """Labels by path, to train and to test: 100 scenes a class against the rest, or half of each Pascal class.

    `most` cuts each class short on both sides.
    """
    random, train, test = np.random.default_rng(seed), {}, {}
    for label in sorted({Path(path).parent.name for path in pictures(name)}):
        paths = random.permutation(pictures(f"{name}/{label}")).tolist()
        cut = min(SCENES_A_CLASS, len(paths) // 2) if name == "scenes8" else len(paths) // 2
        train |= dict.fromkeys(paths[:cut][:most], label)
        test |= dict.fromkeys(paths[cut:][:most], label)
    return train, test
