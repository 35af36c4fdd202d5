"""Everything that decides a picture's features, and which choices go together."""

from dataclasses import dataclass, field, replace

from cbir.arrays import Arrays
from cbir.features import Extractor, get_extractor
from cbir.saliency import get_measure
from cbir.selection import get_sampler
from cbir.settings import Settings
from cbir.vocabulary import Vocabulary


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
        """A query costs no storage, so it keeps more features than the index does."""
        return replace(self.settings, threshold=0.0, max_features=features)


def check_settings(settings: Settings) -> None:
    """Refuse unknown names, and choices that do not go together."""
    get_extractor(settings.features)
    get_measure(settings.saliency)
    get_sampler(settings.sampling)
