"""Turn files into what the index stores of them, on the workers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from cbir.core.errors import NonImageError, PictureError, PictureUnavailableError
from cbir.core.settings import Settings
from cbir.describe.extraction import warm_up
from cbir.indexing.learning import learn_recipe
from cbir.indexing.reading import read_date, read_file_parts
from cbir.media.files import Stat
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe, save_recipe
from cbir.store.rows import Entry, NewPicture, Skip
from cbir.workers.batch import BatchReader


def read_files(store: Store, files: Mapping[str, Stat], reader: BatchReader) -> Iterator[NewPicture | Skip]:
    """What became of each file. An index that has no recipe yet learns it from these."""
    recipe = load_recipe(store)
    if recipe is None:
        recipe = learn_recipe(store.catalogue.settings(), list(files), reader)
        save_recipe(store, recipe)
    job = with_its_model(partial(read_file_parts, recipe), recipe.settings, reader)
    if not reader.scheduler:
        warm_up(recipe)
    for path, outcome in reader.outcomes(job, list(files), "Indexing"):
        if isinstance(outcome, PictureError):
            reason = None if isinstance(outcome, NonImageError) else outcome.reason
            yield Skip(path, files[path], reason, retry=isinstance(outcome, PictureUnavailableError))
        else:
            yield outcome._replace(stat=files[path])


def learn_dates(store: Store, entries: Sequence[Entry], reader: BatchReader) -> None:
    """For files that were indexed before dates were kept. Only their headers are read."""
    ids, dated = {entry.path: entry.id for entry in entries}, []
    for path, taken in reader.outcomes(read_date, list(ids), "Reading dates"):
        if not isinstance(taken, PictureUnavailableError):
            dated.append((ids[path], None if isinstance(taken, PictureError) else taken))
    store.catalogue.commit(Edits(dated=dated))


def with_its_model[T](job: Callable[[str], T], settings: Settings, reader: BatchReader) -> Callable[[str], T]:
    """Get the settings' model ready for the job. A cluster's workers are sent it, so they need no hub."""
    if not settings.has_model:
        return job
    from cbir.describe.neural import cache

    model = cache.prepare(settings.model, reader.progress)
    return partial(cache.with_installed, model.name, cache.contents(model), job) if reader.scheduler else job
