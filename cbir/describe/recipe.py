"""Everything that decides a picture's features, and which choices go together."""

from dataclasses import dataclass, field, replace
from typing import Any

from cbir.core.arrays import Arrays
from cbir.core.errors import UsageError
from cbir.core.settings import Settings
from cbir.describe.features import Extractor, get_extractor
from cbir.describe.saliency import MEASURES, custom, get_measure
from cbir.describe.selection import get_sampler
from cbir.describe.vocabulary import Vocabulary

SEQUENTIAL_MEASURES = ("contextual", "contextual-location")


@dataclass(frozen=True, eq=False)
class Recipe:
    settings: Settings
    vocabulary: Vocabulary
    statistics: Arrays = field(default_factory=dict)
    """What the saliency measure learnt from the collection."""

    @property
    def extractor(self) -> Extractor:
        return get_extractor(self.settings.features)

    def query_settings(self, features: int) -> Settings:
        """A query costs no storage, so it keeps more features than the index does. It never runs a user's measure."""
        saliency = "uniform" if custom.is_custom(self.settings.saliency) else self.settings.saliency
        return replace(self.settings, saliency=saliency, threshold=0.0, max_features=features)

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker that is sent a recipe trusts its measure only if the sender does."""
        return _received, (self.settings, self.vocabulary, self.statistics, custom.is_trusted(self.settings.saliency))


def _received(settings: Settings, vocabulary: Vocabulary, statistics: Arrays, is_trusted: bool) -> Recipe:
    if is_trusted:
        custom.trust(settings.saliency)
    return Recipe(settings, vocabulary, statistics)


def check_settings(settings: Settings) -> None:
    """Refuse unknown names, and choices that do not go together.

    It imports a measure named as module:function, so the settings must be the caller's. Where some come from
    an index, use `check_stored_settings`.
    """
    custom.trust(settings.saliency)
    check_stored_settings(settings)


def check_stored_settings(settings: Settings) -> None:
    """As `check_settings`, but refuse a user's measure that the caller has not named."""
    get_extractor(settings.features)
    get_sampler(settings.sampling)
    learning = get_measure(settings.saliency).learning
    if settings.sampling == "sequential" and settings.saliency not in SEQUENTIAL_MEASURES:
        raise UsageError(
            f"--sampling sequential needs to know which patches predict which, and {settings.saliency} does not say: "
            f"use --saliency {' or '.join(SEQUENTIAL_MEASURES)}, or another --sampling"
        )
    if not learning and settings.assignment == "soft":
        learnt = ", ".join(name for name, measure in MEASURES.items() if measure.learning)
        raise UsageError(
            f"--assignment soft is for the measures that use words ({learnt}), and {settings.saliency} uses none: "
            "use --assignment hard"
        )
    if settings.soft_width and settings.assignment != "soft":
        raise UsageError("--soft-width is for soft assignment: add --assignment soft, or give --soft-width 0")
