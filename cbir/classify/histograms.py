"""A picture as a bag of features: sampled patches, counted by word."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbir.core.arguments import require_count
from cbir.core.arrays import Arrays
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.settings import NO_MODEL, Settings
from cbir.describe.extraction import choose_features, embed
from cbir.describe.recipe import check_settings
from cbir.describe.saliency import Candidates

FULL_COUNT = 4096
"""What a histogram is scaled to, so that whole numbers hold it closely enough."""

_LATER_WEIGHT = 0.5
_MOST_KINDS, _MOST_BANDS = 6, 8


@dataclass(frozen=True)
class CategoryRecipe:
    """How a picture becomes a histogram. The fields that Settings has too mean the same here."""

    features: tuple[str, ...] = ("dense-sift", "dense-sift:32", "dense-sift:16", "color:32")
    """Each has its own words. In the kernel, the first weighs twice as much as each of the others."""
    saliency: str = "uniform"
    sampling: str = "weighted"
    max_features: int = 0
    """How many patches of each kind are sampled; 0 for all."""
    weight_floor: float = 0.1
    assignment: str = "hard"
    soft_width: float = 0.0
    seed: int = 0
    bands: int = 2
    """Horizontal bands that are counted apart, beside the whole picture."""
    root: bool = True
    """Take the square root of each count, so that a few common words do not drown the rest."""
    model: str = NO_MODEL
    """A neural model, whose embedding then takes the place of the histogram and of all the fields above."""
    patches: float = 0.5

    def __post_init__(self) -> None:
        kinds = [self.features] if isinstance(self.features, str) else self.features
        object.__setattr__(self, "features", tuple(dict.fromkeys(kinds)))
        if not 1 <= len(self.features) <= _MOST_KINDS:
            raise UsageError(f"{option('features')} names {len(self.features)} kinds: give from 1 to {_MOST_KINDS}")
        require_count("bands", self.bands, 1, _MOST_BANDS)

    @property
    def embedding(self) -> Settings | None:
        """The settings for its model, if it has one."""
        return None if self.model == NO_MODEL else Settings(model=self.model, patches=self.patches)

    @property
    def channels(self) -> list[Settings]:
        """The settings for each kind of feature."""
        if self.embedding:
            return []
        shared = ("saliency", "sampling", "max_features", "weight_floor", "assignment", "soft_width", "seed")
        return [Settings(kind, **{field: getattr(self, field) for field in shared}) for kind in self.features]

    def check(self) -> None:
        """Refuse unknown names, and choices that do not go together. It trusts a module:function."""
        if self.embedding and self != CategoryRecipe(model=self.model, patches=self.patches, seed=self.seed):
            raise UsageError(f"{option('model')} takes the place of local features: leave out the options for those")
        for settings in self.channels:
            # Histograms use words under any measure, so here soft assignment goes with all of them.
            is_soft = settings.assignment == "soft"
            check_settings(replace(settings, assignment="hard", soft_width=0.0) if is_soft else settings)
        if self.saliency != "uniform" and not self.max_features:
            raise UsageError(
                f"{option('saliency', self.saliency)} picks among patches, but all are counted: "
                f"add {option('max_features', 500)}, say"
            )


def describe(pixels: np.ndarray, recipe: CategoryRecipe, statistics: Sequence[Arrays]) -> np.ndarray:
    """The picture's histogram. `statistics` has the codebook, and what the measure learnt, for each channel."""
    if recipe.embedding:
        return embed(pixels, recipe.embedding).astype(np.float32)
    counts = []
    for settings, learnt in zip(recipe.channels, statistics, strict=True):
        selection = choose_features(pixels, settings, learnt)
        counts.append(count_words(selection.candidates, [selection.rows], recipe.bands)[0])
    return to_histogram(counts, recipe.root)


def count_words(candidates: Candidates, samples: Sequence[np.ndarray], bands: int) -> np.ndarray:
    """Samples × bands × words, for several samples of one picture's rows."""
    band = (candidates.keypoints.xy[:, 1] * bands / len(candidates.pixels)).astype(int).clip(0, bands - 1)
    taken = np.zeros((len(samples), bands, len(candidates)), np.float32)
    for number, rows in enumerate(samples):
        taken[number, band[rows], rows] = 1
    return candidates.assignment.pool(taken.reshape(len(samples) * bands, -1).T).T.reshape(len(samples), bands, -1)


def to_histogram(counts: Sequence[np.ndarray], root: bool) -> np.ndarray:
    """From each channel's … × bands × words, the vectors that the SVM compares."""
    parts = []
    for number, banded in enumerate(counts):
        whole = banded.sum(axis=-2, keepdims=True, dtype=np.float32)
        cells = np.concatenate([whole, banded], axis=-2) if banded.shape[-2] > 1 else whole
        scaled = cells * (FULL_COUNT / whole.sum(axis=-1, keepdims=True).clip(1))
        weight = np.sqrt(_LATER_WEIGHT if number else 1, dtype=np.float32)
        parts.append(weight * (np.sqrt(scaled) if root else scaled).reshape(*cells.shape[:-2], -1))
    return np.concatenate(parts, axis=-1)
