"""Give an index another neural model, or none. Only the embeddings are computed, and it needs the writer's lock.

The index answers as it did until every picture has its embedding. Then it is rewritten aside, and switched to.
"""

import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cbir.core.errors import CbirError, PictureError, UsageError
from cbir.core.interface import command, option
from cbir.core.progress import Progress
from cbir.core.settings import NO_MODEL, Settings
from cbir.core.types import PathName
from cbir.core.units import counted
from cbir.describe.extraction import embed, noise_picture, with_embedding
from cbir.describe.neural.cache import prepare
from cbir.indexing.ingest import with_its_model
from cbir.indexing.retune import rewrite
from cbir.indexing.update import Report, Run, note_outgrown, update
from cbir.media.files import file_digest
from cbir.media.images import load_picture
from cbir.store import unfinished
from cbir.store.folder import Store
from cbir.store.rows import Entry
from cbir.workers.batch import BatchReader

_SECONDS_A_COMMIT = 2.0


class _UnreadPicturesError(CbirError):
    """A model cannot be added until every picture has been read. The work so far is kept."""


def with_model(settings: Settings, model: PathName | None, patches: float | None, progress: Progress) -> Settings:
    """These settings with what was asked for, and their model ready to run. A folder gives way to its model's name."""
    choice = settings.model if model is None else model
    if isinstance(choice, str) and choice.lower() == NO_MODEL:
        if patches is not None:
            raise UsageError(f"{option('patches')} is for a model: add {option('model', 'dinov2-small')}")
        return settings if model is None else settings.without_model()
    wanted = replace(settings, patches=settings.patches if patches is None else patches)
    ready = prepare(choice, progress)
    if ready.architecture.drops_patches:
        return replace(wanted, model=ready.name)
    if patches not in (None, 1):
        raise UsageError(f"{ready.name} needs all of a picture's patches: leave out {option('patches')}")
    return replace(wanted, model=ready.name, patches=Settings().patches)


def update_with_model(store: Store, wanted: Settings, run: Run, was_asked: bool) -> Report:
    """Bring the index in line with its files and with a model. Unless `was_asked`, an earlier run left it undone."""
    if not wanted.has_model or store.catalogue.encoding() is None:
        _change_model(store, wanted, run.reader)
        return update(store, run)
    report = update(store, run)
    try:
        report.embedded = _change_model(store, wanted, run.reader)
    except _UnreadPicturesError as error:
        if was_asked:
            raise
        logging.getLogger("cbir").warning("%s", error)
    if not report.outgrown:
        note_outgrown(store, report)
    return report


def _change_model(store: Store, settings: Settings, reader: BatchReader) -> int:
    """Take on the model of these settings. Returns how many pictures gained an embedding."""
    state = store.catalogue.state()
    tuned = replace(state, settings=state.settings.with_model_of(settings))
    if settings.embeds_as(state.settings):
        if unfinished.wanted_settings(store):
            unfinished.abandon(store)
        return 0
    if state.encoding is None:
        store.catalogue.commit(settings=tuned.settings)
        return 0
    entries = store.catalogue.entries()
    made = _embeddings(store, entries, settings, reader) if settings.has_model else {}
    rewrite(store, tuned, lambda entry, record: with_embedding(record, made.get(entry.digest)), reader)
    return len(entries) if settings.has_model else 0


def _embeddings(
    store: Store, entries: Sequence[Entry], settings: Settings, reader: BatchReader
) -> Mapping[bytes, np.ndarray]:
    """By digest, for every picture. What an interrupted run made is used again."""
    made = unfinished.begin(store, settings)
    by_presence = sorted((e for e in entries if e.digest not in made), key=lambda e: os.path.exists(e.path))
    paths = sorted({entry.digest: entry.path for entry in by_presence}.values())
    unsaved: dict[bytes, np.ndarray] = {}
    failures, saved_at = {}, time.monotonic()
    try:
        for path, outcome in reader.outcomes(_job(settings, reader), paths, "Embedding"):
            if isinstance(outcome, PictureError):
                failures[path] = outcome.reason
            else:
                unsaved[outcome[0]] = made[outcome[0]] = outcome[1]
            if time.monotonic() > saved_at + _SECONDS_A_COMMIT:
                unfinished.save(store, unsaved)
                unsaved, saved_at = {}, time.monotonic()
    finally:
        unfinished.save(store, unsaved)
    if missing := [entry.path for entry in entries if entry.digest not in made]:
        reason = failures.get(missing[0], "it has changed since it was indexed")
        raise _UnreadPicturesError(
            f"{settings.model} is not in use yet, as {counted(len(missing), 'picture')} could not be read, such as "
            f"{missing[0]} ({reason}): connect their drive or remove them, and run {command('cbir index')} to go on"
        )
    return made


def _job(settings: Settings, reader: BatchReader) -> Callable[[str], tuple[bytes, np.ndarray]]:
    if not reader.scheduler:
        embed(noise_picture().pixels, settings)  # loads the model before the workers start
    return with_its_model(partial(_embed_file, settings), settings, reader)


def _embed_file(settings: Settings, path: str) -> tuple[bytes, np.ndarray]:
    embedding = embed(load_picture(path).pixels, settings)
    return file_digest(path), embedding
