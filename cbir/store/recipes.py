"""An index's recipe, as the catalogue keeps it."""

import hashlib
from dataclasses import replace

from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.errors import CbirError
from cbir.core.interface import command
from cbir.core.settings import Settings
from cbir.describe.neural import find_model
from cbir.describe.recipe import Recipe, global_descriptors
from cbir.describe.vocabulary import Vocabulary, shipped_vocabulary
from cbir.store.catalogue import RECIPE_ASSETS, Asset
from cbir.store.folder import Store
from cbir.store.state import Encoding, StoredDescriptor


def save_recipe(store: Store, recipe: Recipe) -> None:
    """A shipped vocabulary is only named. Whatever was learnt from the collection is stored."""
    statistics = pack_arrays(recipe.statistics) if recipe.statistics else b""
    vocabulary = recipe.vocabulary.to_bytes() if recipe.settings.vocabulary == "own" else b""
    learnt = {"statistics": statistics, "vocabulary": vocabulary}
    with store.database.writing():
        store.catalogue.put_assets(Asset(RECIPE_ASSETS, name, data, {}) for name, data in learnt.items() if data)
        store.catalogue.commit(settings=recipe.settings, encoding=_encoding(recipe, statistics))


def load_recipe(store: Store) -> Recipe | None:
    """None until the first pictures are added, as part of a recipe may be learnt from them."""
    with store.database.reading():
        state = store.catalogue.state()
        own, statistics = (store.catalogue.asset(RECIPE_ASSETS, name) for name in ("vocabulary", "statistics"))
    if state.encoding is None:
        return None
    vocabulary = Vocabulary.from_bytes(own.data) if own else shipped_vocabulary(state.settings.features)
    if state.settings.has_model and not find_model(state.settings.model):
        raise CbirError(f"the index has a model that this cbir does not know, {state.settings.model}: upgrade cbir")
    recipe = Recipe(state.settings, vocabulary, unpack_arrays(statistics.data) if statistics else {})
    current = _encoding(recipe, statistics.data if statistics else b"")
    for part, stored in vars(state.encoding).items():
        if stored != getattr(current, part):
            raise CbirError(
                f"the index and this cbir differ in their {part}: upgrade cbir, "
                f"or run {command('cbir index --rebuild')}"
            )
    return recipe


def require_recipe(store: Store) -> Recipe:
    if recipe := load_recipe(store):
        return recipe
    raise empty_index(store)


def empty_index(store: Store) -> CbirError:
    return CbirError(f"the index in {store.folder} is empty: add pictures with {command('cbir index FOLDER')}")


def in_form(encoding: Encoding, settings: Settings) -> Encoding:
    """The same features, with the form and the global descriptors of these settings."""
    descriptors = tuple(
        StoredDescriptor(name, each.dimensions, each.version(), each.levels if settings.compact else ())
        for name, each in global_descriptors(settings).items()
    )
    return replace(encoding, descriptors=descriptors, is_compact=settings.compact)


def _encoding(recipe: Recipe, statistics: bytes) -> Encoding:
    features = Encoding(
        words=len(recipe.vocabulary),
        vocabulary=recipe.vocabulary.digest,
        extractor=recipe.extractor.version,
        statistics=hashlib.sha256(statistics).hexdigest()[:16],
        descriptors=(),
        is_compact=False,
    )
    return in_form(features, recipe.settings)
