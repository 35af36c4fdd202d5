"""Read files on the workers, and commit them in small steps, so that an interrupted run loses little."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.core.progress import Progress, tracked
from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.describe.extraction import extract, warm_up
from cbir.describe.recipe import Recipe
from cbir.indexing.learning import learn_recipe
from cbir.media.images import file_digest, is_bystander, load_picture
from cbir.store.catalogue import NewPicture, Skip, Stat
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe, save_recipe
from cbir.workers.pool import Workers

_SECONDS_A_COMMIT = 1.0
_FEATURES_A_SEGMENT = 2_000_000  # a reader has to build whatever is not yet sealed


def read_file(recipe: Recipe, path: str) -> tuple[bytes, Record]:
    record = extract(load_picture(path), recipe)
    return file_digest(path), record


def ingest(
    store: Store, paths: Sequence[str], stats: Mapping[str, tuple[int, int]], workers: Workers, progress: Progress
) -> Iterator[NewPicture | Skip]:
    """Index these files, and yield what became of each."""
    recipe = _recipe(store, paths, workers, progress)
    if not workers.scheduler:
        warm_up(recipe)
    pictures: list[NewPicture] = []
    skips: list[Skip] = []
    unsealed, committed_at = 0, time.monotonic()
    for path, outcome in tracked(workers.map(partial(read_file, recipe), paths), len(paths), "Indexing", progress):
        stat = Stat(*stats[path])
        if isinstance(outcome, PictureError):
            skips.append(_skip(path, stat, outcome))
            yield skips[-1]
        else:
            pictures.append(NewPicture(path, stat, *outcome))
            unsealed += len(pictures[-1].record.features)
            yield pictures[-1]
        if time.monotonic() > committed_at + _SECONDS_A_COMMIT or path is paths[-1]:
            with store.writing() as catalogue:
                # The old features of a file that is now broken go; those of one that is out of reach stay.
                catalogue.forget([skip.path for skip in skips if not skip.retry])
                catalogue.put_skips(skips)
                catalogue.add(pictures)
            pictures, skips, committed_at = [], [], time.monotonic()
            if unsealed > _FEATURES_A_SEGMENT:
                store.postings.settle(merge=False)
                unsealed = 0


def _recipe(store: Store, paths: Sequence[str], workers: Workers, progress: Progress) -> Recipe:
    with store.reading() as catalogue:
        recipe, settings = load_recipe(catalogue), Settings(**catalogue.get("settings"))
    if recipe is None:
        recipe = learn_recipe(settings, paths, workers, progress)
        with store.writing() as catalogue:
            save_recipe(catalogue, recipe)
    return recipe


def _skip(path: str, stat: Stat, error: PictureError) -> Skip:
    return Skip(path, stat, None if is_bystander(error) else error.reason, isinstance(error, PictureUnavailableError))
