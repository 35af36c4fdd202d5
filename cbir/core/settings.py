"""What an index is built with, and how it is searched."""

import os
from dataclasses import dataclass, fields, replace

from cbir.core.arguments import require_choice, require_count, require_fraction, require_number, require_type
from cbir.core.errors import UsageError
from cbir.core.interface import option

PICTURE_SIZE = 640
"""The longer side, in pixels, that pictures are decoded to for indexing."""

NO_MODEL = "none"
MODEL_BITS = (1, 2, 4)
FEWEST_PATCHES = 0.05

MOST_DETAIL = 3
MEDIA_FIELDS = ("detail", "pdfs", "videos")

RANKINGS = ("votes", "bof")
VOCABULARIES = ("shipped", "own")
ASSIGNMENTS = ("hard", "soft")
LEARNT_FEATURES = ("sift", "surf")
"""The extractors that ship with a model of which keypoints match again."""


class _Default(str):
    """A sampler or a model that nobody asked for, and which so gives way to an index's own."""


@dataclass(frozen=True)
class Settings:
    """How a picture becomes stored features. An index keeps the settings it was made with."""

    features: str = "sift"
    saliency: str = "gbvs"
    threshold: float = 0.0
    """Features less salient than this, on a scale of 0 to 1 within their picture, are dropped."""
    max_features: int = 512
    """The cap for one picture; 0 means no cap."""
    min_features: int = 32
    """This many features are kept whatever the threshold, so that no picture becomes unfindable."""
    sampling: str = _Default("learnt")
    """By default an index's own; for a new one, `learnt` with SIFT or SURF and `weighted` with a grid."""
    seed: int = 0
    vocabulary: str = "shipped"
    """`own` trains the visual words on the collection itself."""
    weight_floor: float = 0.1
    """Sampling adds this to each saliency, so that a crop of a dull corner still finds a few features."""
    assignment: str = "hard"
    """`soft` shares a feature among nearby words, for the measures that learn from the collection."""
    soft_width: float = 0.0
    """The σ of soft assignment, in the descriptors' units; 0 means the extractor's own."""
    compact: bool = False
    """Store each feature once, tightly packed, and build the inverted file when the index is opened."""
    model: str = _Default(NO_MODEL)
    """A neural model's name, or a folder of its weights. By default an index's own; a new one has none."""
    patches: float = 0.5
    """The share of a picture's patches that DINOv2 computes, the most salient first."""
    model_bits: int = 4
    """What the compact form keeps of each value of an embedding."""
    detail: int = 0
    """Large pictures are also described as tiles, this many levels deep."""
    pdfs: bool = False
    videos: bool = False
    """Sample videos and animations. Where any of these three is left out, an index keeps its own."""

    def __post_init__(self) -> None:
        require_fraction("threshold", self.threshold)
        require_fraction("weight_floor", self.weight_floor)
        require_choice("assignment", self.assignment, ASSIGNMENTS)
        if self.soft_width != 0:
            require_number("soft_width", self.soft_width, 0.001, 1000)
        if isinstance(self.model, os.PathLike):
            object.__setattr__(self, "model", os.fspath(self.model))
        require_number("patches", self.patches, FEWEST_PATCHES, 1)
        if self.model_bits not in MODEL_BITS:
            raise UsageError(f"{option('model_bits')} is {self.model_bits!r}: give 1, 2 or 4")
        for field in ("features", "saliency", "sampling", "model"):
            require_type(field, getattr(self, field), str, "a name")
        for field in ("compact", "pdfs", "videos"):
            require_type(field, getattr(self, field), bool, "True or False")
        require_count("detail", self.detail, 0, MOST_DETAIL)
        for field in ("max_features", "min_features", "seed", "model_bits"):
            require_count(field, getattr(self, field))
        require_choice("vocabulary", self.vocabulary, VOCABULARIES)
        if isinstance(self.sampling, _Default):
            object.__setattr__(self, "sampling", _Default("learnt" if self.features in LEARNT_FEATURES else "weighted"))

    @property
    def has_model(self) -> bool:
        return self.model != NO_MODEL

    def with_model_of(self, other: Settings) -> Settings:
        return replace(self, model=other.model, patches=other.patches, model_bits=other.model_bits)

    def without_model(self) -> Settings:
        return self.with_model_of(Settings(model=NO_MODEL))

    def for_tiles(self) -> Settings:
        """A tile keeps twice as many features, or the text around a small emblem would leave it too few."""
        return replace(self, max_features=2 * self.max_features)

    def embeds_as(self, other: Settings) -> bool:
        """Whether both give a picture the same embedding, before the compact form rounds it."""
        return self.model == other.model and (self.patches == other.patches or not self.has_model)

    def for_index(self, stored: Settings) -> Settings:
        """An index keeps its sampler, its model and what it reads, unless another is named."""
        kept = replace(self, **{field: getattr(self, field) or getattr(stored, field) for field in MEDIA_FIELDS})
        kept = kept.with_model_of(stored) if isinstance(self.model, _Default) else kept
        return replace(kept, sampling=stored.sampling) if isinstance(self.sampling, _Default) else kept

    def for_rebuild(self, stored: Settings) -> Settings:
        """As `for_index`, but a sampler that may not suit the new features or measure gives way to the default."""
        wanted = self.for_index(replace(stored, sampling=self.sampling) if stored.sampling == "sequential" else stored)
        if wanted.sampling == stored.sampling == "learnt":
            return replace(wanted, sampling=_Default())
        return wanted

    def differences(self, other: Settings) -> list[str]:
        """The names of the fields whose values differ."""
        return [f.name for f in fields(self) if getattr(self, f.name) != getattr(other, f.name)]

    def keeps_subset_of(self, other: Settings) -> bool:
        """Whether features stored under `other` can be pruned to these settings without the pictures."""
        if set(self.with_model_of(other).differences(other)) - {"threshold", "max_features", "min_features", "compact"}:
            return False
        if self.has_model and (not self.embeds_as(other) or (other.compact and self.model_bits > other.model_bits)):
            return False
        if other.compact and not self.compact:
            return False
        within_cap = other.max_features == 0 or 0 < self.max_features <= other.max_features
        floor = min(self.min_features, self.max_features or self.min_features)
        within_floor = other.threshold == 0 or floor <= other.min_features
        return within_cap and within_floor and self.threshold >= other.threshold


@dataclass(frozen=True)
class Effort:
    """How much work a query does. Tuning to a time budget lowers these."""

    picture_size: int = PICTURE_SIZE
    """Below the usual size, DINOv2 also computes fewer of the query's patches, in proportion."""
    features: int = 1000
    """The most that a query uses. With learnt sampling it first tries the best 30% of them."""
    shortlist: int = 32
    """How many of the best-ranked pictures are checked geometrically."""

    def __post_init__(self) -> None:
        require_count("picture_size", self.picture_size, 64, 4096)
        require_count("features", self.features, 1, 20_000)
        require_count("shortlist", self.shortlist)
