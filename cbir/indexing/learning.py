"""Make a recipe, learning from a sample of the collection whatever the settings call for."""

from collections.abc import Sequence

from cbir.indexing.workers import Workers
from cbir.progress import Progress, silent
from cbir.recipe import Recipe
from cbir.settings import Settings
from cbir.vocabulary import shipped_vocabulary


def learn_recipe(settings: Settings, paths: Sequence[str], workers: Workers, progress: Progress = silent) -> Recipe:
    """`paths` are all the files found, and some may be no pictures."""
    return Recipe(settings, shipped_vocabulary(settings.features))
