"""The one road from pixels to encoded features. It is pure, so any executor can run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbir.core.arrays import Arrays
from cbir.core.records import FEATURE, Record, mirror_places, pack_places
from cbir.core.settings import PICTURE_SIZE, Effort, Settings
from cbir.describe.appearance import describe_appearance
from cbir.describe.features import get_extractor
from cbir.describe.recipe import Recipe
from cbir.describe.saliency import Candidates, get_measure, salience
from cbir.describe.selection import select, survives
from cbir.media.images import Picture

_WORDS_A_FEATURE, _WORDS_A_MIRRORED_FEATURE = 5, 2
_MIRRORED_FEATURES = 400


@dataclass(frozen=True, eq=False)
class Selection:
    """A picture's candidates, and which of them are kept."""

    candidates: Candidates
    saliency: np.ndarray
    """A byte for each candidate."""
    rows: np.ndarray
    """The kept candidates, in sampling order."""
    ranks: np.ndarray

    def describe(self) -> tuple[np.ndarray, np.ndarray]:
        """Descriptors and packed places of the kept features."""
        descriptors, angles = self.candidates.describe(self.rows)
        keypoints, (height, width, _) = self.candidates.keypoints, self.candidates.pixels.shape
        return descriptors, pack_places(keypoints.xy[self.rows], keypoints.scale[self.rows], angles, width, height)


@dataclass(frozen=True, eq=False)
class Probes:
    """Query features, each with several words to look in: `words` and `signatures` are n × words."""

    words: np.ndarray
    signatures: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Probes":
        """Stored features as a query, with the one word that each has."""
        return cls(features["word"][:, None].astype(np.int64), features["signature"][:, None], features["place"].copy())

    def subset(self, kept: np.ndarray) -> "Probes":
        return Probes(self.words[kept], self.signatures[kept], self.places[kept])


@dataclass(frozen=True, eq=False)
class Query:
    size: tuple[int, int]
    """Width and height of the pixels that were described."""
    probes: Probes
    mirrored: Probes | None
    """The first of those features, as the mirrored picture would have them."""
    appearance: np.ndarray

    def subset(self, kept: np.ndarray) -> "Query":
        """The query with only these of its features."""
        rows = np.arange(len(self.probes.places))[kept]
        mirrored = self.mirrored and self.mirrored.subset(rows[rows < len(self.mirrored.places)])
        return replace(self, probes=self.probes.subset(rows), mirrored=mirrored)


def choose_features(
    pixels: np.ndarray, settings: Settings, statistics: Arrays | None = None, size: int = PICTURE_SIZE
) -> Selection:
    """Detect, measure and select. Nothing is described yet, unless the measure needs it."""
    return _choose(
        Candidates(pixels, get_extractor(settings.features).detect(pixels, size), statistics or {}), settings
    )


def _choose(candidates: Candidates, settings: Settings) -> Selection:
    saliency = salience(candidates, get_measure(settings.saliency))
    return Selection(candidates, saliency, *select(candidates, saliency, settings))


def extract(picture: Picture, recipe: Recipe) -> Record:
    """What the index stores of a picture."""
    return extract_each(picture, [recipe])[0]


def extract_each(picture: Picture, recipes: Sequence[Recipe]) -> list[Record]:
    """A record for each of several recipes with one extractor. What they have in common is computed once."""
    keypoints = recipes[0].extractor.detect(picture.pixels, PICTURE_SIZE)
    if len(recipes) > 1:
        descriptors, angles = keypoints.describe(np.arange(len(keypoints)))
        keypoints = replace(keypoints, describe=lambda rows: (descriptors[rows], angles[rows]))
    plain = Candidates(picture.pixels, keypoints)
    appearance, records = describe_appearance(picture.pixels, plain.gbvs), []
    for recipe in recipes:
        candidates = replace(plain, statistics=recipe.statistics) if recipe.statistics else plain
        selection = _choose(candidates, recipe.settings)
        records.append(Record(picture.size, _encoded(selection, recipe), selection.ranks, appearance))
    return records


def pruned(record: Record, settings: Settings) -> Record:
    """What stricter settings than the record's own would have stored."""
    return record.subset(survives(record.ranks, record.features["saliency"], settings))


def _encoded(selection: Selection, recipe: Recipe) -> np.ndarray:
    descriptors, places = selection.describe()
    words, signatures = recipe.vocabulary.encode(descriptors)
    features = np.empty(len(places), FEATURE)
    features["word"], features["signature"] = words[:, 0], signatures[:, 0]
    features["place"], features["saliency"] = places, selection.saliency[selection.rows]
    return features


def extract_query(picture: Picture, recipe: Recipe, effort: Effort) -> Query:
    """Unlike a stored feature, a query feature has several words."""
    settings = recipe.query_settings(effort.features)
    selection = choose_features(picture.pixels, settings, recipe.statistics, effort.picture_size)
    descriptors, places = selection.describe()
    encode, mirror = recipe.vocabulary.encode, recipe.extractor.mirror
    mirrored = None
    if mirror:
        first = slice(_MIRRORED_FEATURES)
        mirrored = Probes(*encode(mirror(descriptors[first]), _WORDS_A_MIRRORED_FEATURE), mirror_places(places[first]))
    return Query(
        size=(picture.pixels.shape[1], picture.pixels.shape[0]),
        probes=Probes(*encode(descriptors, _WORDS_A_FEATURE), places),
        mirrored=mirrored,
        appearance=describe_appearance(picture.pixels, selection.candidates.gbvs),
    )


def warm_up(recipe: Recipe) -> None:
    """Compile or load the recipe's kernels now, so that workers started later need not each do it."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    pixels = cv2.resize(noise, (64, 48), interpolation=cv2.INTER_CUBIC)
    extract(Picture(pixels, (64, 48), (0, 0, 64, 48)), recipe)
