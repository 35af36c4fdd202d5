"""Give an index another neural model, or none. Only the embeddings are computed, and it needs the writer's lock.

The index answers as it did until every picture has its embedding. Then it is rewritten aside, and switched to.
"""

import collections
import hashlib
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from cbir.core.errors import CbirError, PictureError, UsageError
from cbir.core.interface import command, option
from cbir.core.places import Excerpt
from cbir.core.progress import Progress, keep_alive
from cbir.core.records import Record
from cbir.core.settings import NO_MODEL, Settings
from cbir.core.types import PathName
from cbir.core.units import counted
from cbir.describe.extraction import embed, noise_picture, with_embedding
from cbir.describe.neural.cache import prepare
from cbir.indexing.ingest import with_its_model
from cbir.indexing.retune import rewrite
from cbir.indexing.update import Report, Run, note_outgrown, require_no_items, update
from cbir.media.files import file_digest
from cbir.media.images import load_picture
from cbir.store import unfinished
from cbir.store.folder import Store
from cbir.store.rows import Entry, NewPicture, Part
from cbir.workers.batch import BatchReader

_SECONDS_A_COMMIT = 2.0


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
    except CbirError as error:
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
    if settings.has_model:
        require_no_items(store, "a new model")
        prepare(settings.model, reader.progress)
    entries = store.catalogue.entries() if settings.has_model else []
    made = _embeddings(store, entries, settings, reader) if settings.has_model else {}

    def changed(picture: NewPicture) -> NewPicture:
        def record(part: Part) -> Record:
            embedding = made.get(_identity(picture.digest, part.place.page, part.place.time))
            is_blank = embedding is not None and part.place.tile
            return with_embedding(part.record, np.zeros_like(embedding) if is_blank else embedding)

        return picture.with_records(record)

    rewrite(store, tuned, changed, reader)
    return len(entries)


def _identity(digest: bytes, page: int | None, seconds: float | None) -> bytes:
    """Of one picture's content, wherever its file lies."""
    return hashlib.sha256(digest + f"{page or 1} {seconds or 0:.3f}".encode()).digest()[:16]


def _embeddings(
    store: Store, entries: Sequence[Entry], settings: Settings, reader: BatchReader
) -> Mapping[bytes, np.ndarray]:
    """For every picture, by its identity. What an interrupted run made is used again."""
    made, identities = unfinished.begin(store, settings), {e.id: _identity(e.digest, e.page, e.time) for e in entries}
    by_presence = sorted((e for e in entries if identities[e.id] not in made), key=lambda e: os.path.exists(e.path))
    places: dict[str, list[Excerpt]] = collections.defaultdict(list)
    for entry in {identities[entry.id]: entry for entry in by_presence}.values():
        places[entry.path].append(Excerpt(entry.path, entry.page, entry.time))
    excerpts = {path: own for path, own in places.items() if own != [Excerpt(path)]}
    unsaved: dict[bytes, np.ndarray] = {}
    failures, saved_at = {}, time.monotonic()
    try:
        for path, outcome in reader.outcomes(_job(settings, excerpts, reader), sorted(places), "Embedding"):
            if isinstance(outcome, PictureError):
                failures[path] = outcome.reason
            else:
                unsaved |= outcome
                made |= outcome
            if time.monotonic() > saved_at + _SECONDS_A_COMMIT:
                unfinished.save(store, unsaved)
                unsaved, saved_at = {}, time.monotonic()
    finally:
        unfinished.save(store, unsaved)
    if missing := [entry.path for entry in entries if identities[entry.id] not in made]:
        reason = failures.get(missing[0], "it has changed since it was indexed")
        raise CbirError(
            f"{settings.model} is not in use yet, as {counted(len(missing), 'picture')} could not be read, such as "
            f"{missing[0]} ({reason}): connect their drive or remove them, and run {command('cbir index')} to go on"
        )
    return made


def _job(
    settings: Settings, excerpts: Mapping[str, Sequence[Excerpt]], reader: BatchReader
) -> Callable[[str], dict[bytes, np.ndarray]]:
    if not reader.scheduler:
        embed(noise_picture().pixels, settings)  # loads the model before the workers start
    return with_its_model(partial(_embed_file, settings, excerpts), settings, reader)


def _embed_file(settings: Settings, excerpts: Mapping[str, Sequence[Excerpt]], path: str) -> dict[bytes, np.ndarray]:
    """`excerpts` has the wanted pages or frames of the files that have any."""
    digest, made = file_digest(path), {}
    for excerpt in excerpts.get(path, [Excerpt(path)]):
        made[_identity(digest, excerpt.page, excerpt.time)] = embed(load_picture(excerpt).pixels, settings)
        keep_alive()
    return made
