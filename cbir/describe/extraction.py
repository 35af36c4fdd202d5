"""The one road from pixels to encoded features. It is pure, so any executor can run it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from cbir.core.arrays import Arrays
from cbir.core.geometry import pack_geometry
from cbir.core.records import EMBEDDING, FEATURE, Record
from cbir.core.settings import PICTURE_SIZE, Settings
from cbir.describe.descriptors import describe_globally
from cbir.describe.features import get_extractor
from cbir.describe.recipe import Recipe, global_descriptors
from cbir.describe.saliency import Candidates, get_measure, salience
from cbir.describe.saliency.base import scaled_scores
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.describe.selection import select, survives
from cbir.media.files import file_digest
from cbir.media.images import Picture, load_picture


@dataclass(frozen=True, eq=False)
class Selection:
    """A picture's candidates, and which of them are kept."""

    candidates: Candidates
    saliency: np.ndarray
    """A byte for each candidate."""
    rows: np.ndarray
    """The kept candidates, in sampling order."""
    ranks: np.ndarray

    def kept_at(self, settings: Settings) -> np.ndarray:
        """The rows that stricter settings keep."""
        return self.rows[survives(self.ranks, self.saliency[self.rows], settings)]

    def scores(self, measure: str) -> np.ndarray:
        """The measure from 0 to 1, for drawing: a value for each candidate, or a map."""
        return scaled_scores(self.candidates, get_measure(measure)) if len(self.candidates) else np.empty(0)

    def describe(self, part: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Descriptors and packed geometry of the kept features."""
        rows = self.rows[part]
        descriptors, angles = self.candidates.describe(rows)
        keypoints, (height, width, _) = self.candidates.keypoints, self.candidates.pixels.shape
        return descriptors, pack_geometry(keypoints.xy[rows], keypoints.scale[rows], angles, width, height)


def choose_features(
    pixels: np.ndarray, settings: Settings, statistics: Arrays | None = None, size: int = PICTURE_SIZE
) -> Selection:
    """Detect, measure and select. Nothing is described yet, unless the measure needs it."""
    return _choose(
        Candidates(pixels, get_extractor(settings.features).detect(pixels, size), statistics or {}), settings
    )


def choose_before_threshold(pixels: np.ndarray, settings: Settings, statistics: Arrays) -> Selection:
    """The selection of which every threshold keeps a part: see `Selection.kept_at`."""
    return choose_features(pixels, replace(settings, threshold=0.0), statistics)


def _choose(candidates: Candidates, settings: Settings) -> Selection:
    saliency = salience(candidates, get_measure(settings.saliency))
    return Selection(candidates, saliency, *select(candidates, saliency, settings))


def extract(picture: Picture, recipe: Recipe) -> Record:
    """What the index stores of a picture."""
    return extract_each(picture, [recipe])[0]


def read_file(recipe: Recipe, path: str) -> tuple[Record, bytes]:
    """A file's record and digest."""
    return extract(load_picture(path), recipe), file_digest(path)


def extract_each(picture: Picture, recipes: Sequence[Recipe]) -> list[Record]:
    """A record for each of several recipes with one extractor. What they have in common is computed once."""
    keypoints = recipes[0].extractor.detect(picture.pixels, PICTURE_SIZE)
    if len(recipes) > 1:
        descriptors, angles = keypoints.describe(np.arange(len(keypoints)))
        keypoints = replace(keypoints, describe=lambda rows: (descriptors[rows], angles[rows]))
    plain = Candidates(picture.pixels, keypoints)
    whole = describe_globally(picture.pixels, plain.gbvs, recipes[0].descriptors)
    records = []
    for recipe in recipes:
        candidates = replace(plain, statistics=recipe.statistics) if recipe.statistics else plain
        selection = _choose(candidates, recipe.settings)
        records.append(Record(picture.size, _encoded(selection, recipe), selection.ranks, whole))
    return records


def pruned(record: Record, settings: Settings) -> Record:
    """What stricter settings than the record's own would have stored."""
    kept = record.subset(survives(record.ranks, record.features["saliency"], settings))
    return with_embedding(kept, None) if EMBEDDING in record.descriptors and not settings.has_model else kept


def with_embedding(record: Record, embedding: np.ndarray | None) -> Record:
    """In place of any that it had."""
    others = {name: vector for name, vector in record.descriptors.items() if name != EMBEDDING}
    return replace(record, descriptors=others if embedding is None else others | {EMBEDDING: embedding})


def embed(pixels: np.ndarray, settings: Settings) -> np.ndarray:
    """The embedding alone, as a record has it."""
    return describe_globally(pixels, gbvs_map(pixels), {EMBEDDING: global_descriptors(settings)[EMBEDDING]})[EMBEDDING]


def _encoded(selection: Selection, recipe: Recipe) -> np.ndarray:
    descriptors, geometry = selection.describe()
    words, signatures = recipe.vocabulary.encode(descriptors)
    features = np.empty(len(geometry), FEATURE)
    features["word"], features["signature"] = words[:, 0], signatures[:, 0]
    features["geometry"], features["saliency"] = geometry, selection.saliency[selection.rows]
    return features


def warm_up(recipe: Recipe) -> None:
    """Compile or load the recipe's kernels now, so that workers started later need not each do it."""
    extract(noise_picture(), recipe)


def noise_picture() -> Picture:
    """A tiny picture with a few keypoints, which is enough to run every kernel."""
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    return Picture(cv2.resize(noise, (64, 48), interpolation=cv2.INTER_CUBIC), (64, 48), (0, 0, 64, 48))
