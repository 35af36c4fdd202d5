"""What an index is built with, and how it is searched."""

from dataclasses import dataclass, fields, replace

from cbir.core.arguments import require_choice, require_count, require_fraction, require_number, require_type

PICTURE_SIZE = 640
"""The longer side, in pixels, that pictures are decoded to for indexing."""

RANKINGS = ("votes", "bof")
VOCABULARIES = ("shipped", "own")
ASSIGNMENTS = ("hard", "soft")
LEARNT_FEATURES = ("sift", "surf")
"""The extractors that ship with a model of which keypoints match again."""


class _Default(str):
    """A sampler's name that nobody asked for, and which so gives way to other features or to an index's own."""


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

    def __post_init__(self) -> None:
        require_fraction("threshold", self.threshold)
        require_fraction("weight_floor", self.weight_floor)
        require_choice("assignment", self.assignment, ASSIGNMENTS)
        if self.soft_width != 0:
            require_number("soft_width", self.soft_width, 0.001, 1000)
        for field in ("features", "saliency", "sampling"):
            require_type(field, getattr(self, field), str, "a name")
        require_type("compact", self.compact, bool, "True or False")
        for field in ("max_features", "min_features", "seed"):
            require_count(field, getattr(self, field))
        require_choice("vocabulary", self.vocabulary, VOCABULARIES)
        if isinstance(self.sampling, _Default):
            object.__setattr__(self, "sampling", _Default("learnt" if self.features in LEARNT_FEATURES else "weighted"))

    def for_index(self, stored: "Settings") -> "Settings":
        """An index keeps its sampler, unless another is named."""
        return replace(self, sampling=stored.sampling) if isinstance(self.sampling, _Default) else self

    def for_rebuild(self, stored: "Settings") -> "Settings":
        """As `for_index`, but a sampler that may not suit the new features or measure gives way to the default."""
        wanted = self if stored.sampling == "sequential" else self.for_index(stored)
        if wanted.sampling == stored.sampling == "learnt":
            return replace(wanted, sampling=_Default())
        return wanted

    def differences(self, other: "Settings") -> list[str]:
        """The names of the fields whose values differ."""
        return [f.name for f in fields(self) if getattr(self, f.name) != getattr(other, f.name)]

    def keeps_subset_of(self, other: "Settings") -> bool:
        """Whether features stored under `other` can be pruned to these settings without the pictures."""
        if set(self.differences(other)) - {"threshold", "max_features", "min_features", "compact"}:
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
    features: int = 1000
    """The most that a query uses. With learnt sampling it first tries the best 30% of them."""
    shortlist: int = 32
    """How many of the best-ranked pictures are checked geometrically."""

    def __post_init__(self) -> None:
        require_count("picture_size", self.picture_size, 64, 4096)
        require_count("features", self.features, 1, 20_000)
        require_count("shortlist", self.shortlist)
