"""Give an index other settings for the same features, in place or as a copy. Both are built aside, then switched to."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cbir.core.errors import CbirError, ConfirmationError, IndexBusyError, UsageError
from cbir.core.interface import command, option
from cbir.core.progress import tracked
from cbir.core.scratch import scratch_folder
from cbir.core.settings import Settings
from cbir.core.types import Confirm
from cbir.indexing.former_ids import FormerIds
from cbir.indexing.ingest import read_files
from cbir.indexing.reading import pruned_parts
from cbir.indexing.update import require_no_items
from cbir.indexing.writer import Writer
from cbir.store.edits import Edits
from cbir.store.folder import Store, explained_writes
from cbir.store.recipes import require_recipe, save_recipe
from cbir.store.rows import NewPicture, Skip
from cbir.store.state import State
from cbir.workers.batch import BatchReader


def retune(store: Store, tuned: State, reader: BatchReader, most_bytes: int | None = None) -> None:
    """Store the features that the state's settings select, and take on that state. It needs the writer's lock.

    No picture is opened unless the settings are looser than the stored ones. If the result is over
    `most_bytes`, the cap is lowered until it is not.
    """
    try:
        store.adopt(_build(store, tuned, reader, most_bytes, None, list(store.files.skips().values())))
    finally:
        store.discard_staged()


def rewrite(store: Store, state: State, change: Callable[[NewPicture], NewPicture], reader: BatchReader) -> None:
    """Take on this state, with each file and item as `change` gives it. It needs the writer's lock."""
    try:
        target = _successor(store, state, None, list(store.files.skips().values()))
        _fill(target, _changed(store, change, "Storing", reader))
        store.adopt(target)
    finally:
        store.discard_staged()


def write_tuned_copy(store: Store, tuned: State, output: Path, reader: BatchReader, most_bytes: int | None) -> None:
    """As `retune`, into a new folder. The copy names no file that it does not hold."""
    with explained_writes(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        with scratch_folder(output.parent) as scratch:
            anonymous = replace(tuned, scope=tuned.scope.without_names())
            copy = _build(store, anonymous, reader, most_bytes, scratch, [])
            copy.close()
            if output.is_dir():
                output.rmdir()
            os.rename(copy.folder, output)


def require_consent(stored: Settings, settings: Settings, confirm: Confirm) -> None:
    if settings == stored:
        return
    if settings.keeps_subset_of(stored):
        question = "Prune the index? Getting the dropped features back takes the pictures."
    else:
        question = "Read every picture again?"
    if not confirm(question):
        raise ConfirmationError(
            f"nothing was changed: pass {option('yes')} to agree, or give {option('output')} a folder for a tuned copy"
        )


def check_output(output: Path) -> None:
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UsageError(f"{output} already exists: give {option('output')} a new or empty folder")


def _build(
    source: Store, state: State, reader: BatchReader, most_bytes: int | None, scratch: Path | None, skips: list[Skip]
) -> Store:
    can_prune = state.settings.keeps_subset_of(source.catalogue.settings())
    while True:
        target = _successor(source, state, scratch, skips)
        _fill(target, _pruned(source, state.settings, reader) if can_prune else _read_again(source, target, reader))
        if most_bytes is None or target.size() <= most_bytes:
            return target
        state = replace(state, settings=_lower_cap(state.settings, target, most_bytes))
        target.close()
        shutil.rmtree(target.folder)


def _successor(source: Store, state: State, scratch: Path | None, skips: list[Skip]) -> Store:
    """With all of the source but its pictures."""
    recipe = require_recipe(source)
    target = source.stage(state, scratch and scratch / "index")
    save_recipe(target, replace(recipe, settings=state.settings))
    target.take_models_of(source)
    target.catalogue.commit(Edits(skips=skips))
    return target


def _fill(target: Store, pictures: Iterable[NewPicture]) -> None:
    with Writer(target, has_readers=False) as writer:
        for picture in pictures:
            writer.put(picture)


def _pruned(source: Store, settings: Settings, reader: BatchReader) -> Iterator[NewPicture]:
    return _changed(source, lambda picture: pruned_parts(picture, settings), "Pruning", reader)


def _changed(
    source: Store, change: Callable[[NewPicture], NewPicture], stage: str, reader: BatchReader
) -> Iterator[NewPicture]:
    # A copy is made without the writer's lock.
    generation, heads = source.catalogue.generation(), source.catalogue.head_ids()
    yield from map(change, tracked(source.catalogue.stored(heads), len(heads), stage, reader.progress))
    if source.catalogue.generation() != generation:
        raise IndexBusyError("the index changed while it was being copied: try again")


def _read_again(source: Store, target: Store, reader: BatchReader) -> Iterator[NewPicture]:
    require_no_items(source, "a looser setting")
    entries = {entry.path: entry for entry in source.catalogue.files()}
    former_ids = FormerIds(source.catalogue, list(entries.values()))
    # With the stats on record, the next scan still notices a file that was edited since.
    for outcome in read_files(target, {path: entry.stat for path, entry in entries.items()}, reader):
        if isinstance(outcome, Skip):
            raise CbirError(
                f"looser settings need every picture again, and {outcome.path} cannot be read "
                f"({outcome.reason}): run {command('cbir index')} first"
            )
        yield former_ids.given_to(outcome)


def _lower_cap(settings: Settings, target: Store, most_bytes: int) -> Settings:
    cap = settings.max_features or int(target.catalogue.fingerprints(0)[:, 1].max())
    lower = min(cap - 1, int(cap * most_bytes / target.size()))
    if lower < 1:
        raise CbirError(f"the index cannot be made to fit {most_bytes:,} bytes: raise {option('max_storage')}")
    return replace(settings, max_features=lower)
