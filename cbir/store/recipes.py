"""An index's recipe, as the catalogue keeps it."""

import hashlib
from dataclasses import asdict

from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.errors import CbirError
from cbir.core.settings import Settings
from cbir.describe.appearance import appearance_version
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import Vocabulary, shipped_vocabulary
from cbir.store.catalogue import RECIPE_ASSETS, Catalogue


def save_recipe(catalogue: Catalogue, recipe: Recipe) -> None:
    """A shipped vocabulary is only named. Whatever was learnt from the collection is stored."""
    statistics = pack_arrays(recipe.statistics) if recipe.statistics else b""
    if statistics:
        catalogue.put_asset(RECIPE_ASSETS, "statistics", statistics)
    if recipe.settings.vocabulary == "own":
        catalogue.put_asset(RECIPE_ASSETS, "vocabulary", recipe.vocabulary.to_bytes())
    catalogue.set(
        settings=asdict(recipe.settings),
        words=len(recipe.vocabulary),
        recipe={**_identity(recipe), "statistics": hashlib.sha256(statistics).hexdigest()[:16]},
    )


def load_recipe(catalogue: Catalogue) -> Recipe | None:
    """None until the first pictures are added, as part of a recipe may be learnt from them."""
    stored = catalogue.get("recipe")
    if stored is None:
        return None
    settings = Settings(**catalogue.get("settings"))
    own, statistics = (catalogue.asset(RECIPE_ASSETS, name) for name in ("vocabulary", "statistics"))
    vocabulary = Vocabulary.from_bytes(own) if own else shipped_vocabulary(settings.features)
    recipe = Recipe(settings, vocabulary, unpack_arrays(statistics) if statistics else {})
    for part, current in _identity(recipe).items():
        if stored[part] != current:
            raise CbirError(
                f"the index was made with another {part} than this cbir has: upgrade cbir, "
                "or run `cbir index --rebuild`"
            )
    return recipe


def _identity(recipe: Recipe) -> dict[str, str | int]:
    return {
        "vocabulary": recipe.vocabulary.digest,
        "extractor": recipe.extractor.version,
        "texture": appearance_version(),
    }
