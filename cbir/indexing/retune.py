"""Give an index another threshold and cap, in place or as a copy. Both are built aside, then switched to."""

import os
import secrets
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from cbir.core.errors import CbirError, ConfirmationError, IndexBusyError, UsageError
from cbir.core.progress import Progress, silent, tracked
from cbir.core.settings import Settings
from cbir.core.types import Confirm
from cbir.describe.extraction import pruned
from cbir.indexing.ingest import ingest
from cbir.store.catalogue import NewPicture, Skip
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe, save_recipe
from cbir.workers.pool import Workers

_PICTURES_A_COMMIT = 2000


def retune(
    store: Store,
    settings: Settings,
    state: dict[str, Any],
    output: Path | None = None,
    most_bytes: int | None = None,
    workers: Workers | None = None,
    progress: Progress = silent,
) -> Settings:
    """Store the features that `settings` select, and `state` with them. In place, it needs the writer's lock.

    No picture is opened unless the settings are looser than the stored ones. If the result is over
    `most_bytes`, the cap is lowered until it is not. Returns the settings in force.
    """
    aside = output and output.with_name(f".{output.name}.{secrets.token_hex(4)}")

    def discard() -> None:
        shutil.rmtree(aside, ignore_errors=True) if aside else store.discard_staged()

    try:
        while True:
            target = store.stage(settings, aside)
            _fill(store, target, settings, state, workers or Workers(), progress)
            if most_bytes is None or target.size() <= most_bytes:
                break
            settings = _lower_cap(settings, target, most_bytes)
            target.close()
            discard()
        if aside and output:
            target.close()
            if output.is_dir():
                output.rmdir()
            os.rename(aside, output)
        else:
            store.adopt(target)
    finally:
        discard()
    return settings


def require_consent(stored: Settings, settings: Settings, confirm: Confirm) -> None:
    if settings == stored:
        return
    if settings.keeps_subset_of(stored):
        question = "Prune the index? Getting the dropped features back takes the pictures."
    else:
        question = "Read every picture again?"
    if not confirm(question):
        raise ConfirmationError("nothing was changed: pass --yes to agree, or --output DIR to write a tuned copy")


def check_output(output: Path) -> None:
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UsageError(f"{output} already exists: give --output a new or empty folder")


def _fill(
    source: Store, target: Store, settings: Settings, state: dict[str, Any], workers: Workers, progress: Progress
) -> None:
    with source.reading() as catalogue:
        recipe, entries, skips = load_recipe(catalogue), catalogue.entries(), list(catalogue.skips().values())
    assert recipe
    with target.writing() as catalogue:
        save_recipe(catalogue, replace(recipe, settings=settings))
        catalogue.set(**state)
        catalogue.put_skips(skips)
    target.take_models_of(source)
    if settings.keeps_subset_of(recipe.settings):
        parts = [entries[i : i + _PICTURES_A_COMMIT] for i in range(0, len(entries), _PICTURES_A_COMMIT)]
        for part in tracked(parts, len(parts), "Pruning", progress):
            with source.reading() as catalogue:
                records = catalogue.records_by_id([entry.id for entry in part])
            if len(records) < len(part):
                raise IndexBusyError("the index changed while it was being copied: try again")
            with target.writing() as catalogue:
                catalogue.add([NewPicture(e.path, e.stat, e.digest, pruned(records[e.id], settings)) for e in part])
    else:
        # With the stats on record, the next scan still notices a file that was edited since.
        stats = {entry.path: entry.stat for entry in entries}
        for outcome in ingest(target, list(stats), stats, workers, progress):
            if isinstance(outcome, Skip):
                raise CbirError(
                    f"looser settings need every picture again, and {outcome.path} cannot be read "
                    f"({outcome.reason}): run `cbir index` first"
                )
    target.postings.settle()


def _lower_cap(settings: Settings, target: Store, most_bytes: int) -> Settings:
    with target.reading() as catalogue:
        cap = settings.max_features or max(count for _, count in catalogue.feature_counts(0))
    lower = min(cap - 1, int(cap * most_bytes / target.size()))
    if lower < 1:
        raise CbirError(f"the index cannot be made to fit {most_bytes:,} bytes: raise --max-storage")
    return replace(settings, max_features=lower)
