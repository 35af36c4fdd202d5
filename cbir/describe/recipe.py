"""Everything that decides a picture's features, and which choices go together."""

from dataclasses import dataclass, field, replace

from cbir.core.arrays import Arrays
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.records import EMBEDDING
from cbir.core.settings import LEARNT_FEATURES, Settings
from cbir.core.trust import is_custom, trust
from cbir.describe.descriptors import DESCRIPTORS, embedding
from cbir.describe.descriptors.base import GlobalDescriptor
from cbir.describe.features import Extractor, get_extractor
from cbir.describe.saliency import MEASURES, get_measure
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
    def descriptors(self) -> dict[str, GlobalDescriptor]:
        return global_descriptors(self.settings)

    @property
    def extractor(self) -> Extractor:
        return get_extractor(self.settings.features)

    def without_model(self) -> Recipe:
        return replace(self, settings=self.settings.without_model())

    def query_settings(self, features: int) -> Settings:
        """A query costs no storage, so it keeps more features than the index does. It never runs a user's measure."""
        saliency = "uniform" if is_custom(self.settings.saliency) else self.settings.saliency
        return replace(self.settings, saliency=saliency, threshold=0.0, max_features=features)


def global_descriptors(settings: Settings) -> dict[str, GlobalDescriptor]:
    """By name, in the stored order."""
    return DESCRIPTORS | {EMBEDDING: embedding.descriptor(settings)} if settings.has_model else DESCRIPTORS


def check_settings(settings: Settings) -> None:
    """Refuse unknown names, and choices that do not go together.

    It imports a measure named as module:function, so the settings must be the caller's. Where some come from
    an index, use `check_stored_settings`.
    """
    trust(settings.saliency)
    check_stored_settings(settings)


def check_stored_settings(settings: Settings) -> None:
    """As `check_settings`, but refuse a user's measure that the caller has not named."""
    get_extractor(settings.features)
    get_sampler(settings.sampling)
    if settings.sampling == "learnt" and settings.features not in LEARNT_FEATURES:
        raise UsageError(
            f"{option('sampling', 'learnt')} picks among keypoints, and {settings.features} has no model of those: "
            f"use {option('features')} {' or '.join(LEARNT_FEATURES)}, or another {option('sampling')}"
        )
    learning = get_measure(settings.saliency).learning
    if settings.sampling == "sequential" and settings.saliency not in SEQUENTIAL_MEASURES:
        raise UsageError(
            f"{option('sampling', 'sequential')} needs to know which patches predict which, "
            f"and {settings.saliency} does not say: "
            f"use {option('saliency')} {' or '.join(SEQUENTIAL_MEASURES)}, or another {option('sampling')}"
        )
    if not learning and settings.assignment == "soft":
        learnt = ", ".join(name for name, measure in MEASURES.items() if measure.learning)
        raise UsageError(
            f"{option('assignment', 'soft')} is for the measures that use words ({learnt}), "
            f"and {settings.saliency} uses none: "
            f"use {option('assignment', 'hard')}"
        )
    if settings.soft_width and settings.assignment != "soft":
        raise UsageError(
            f"{option('soft_width')} is for soft assignment: add {option('assignment', 'soft')}, "
            f"or give {option('soft_width', 0)}"
        )
