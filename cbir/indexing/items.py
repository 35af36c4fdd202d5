"""A program's own pictures, stored by key. Each is read before the writer's lock is taken, and holds it briefly."""

import io
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from cbir.core.errors import CbirError, IndexBusyError, PictureError, UsageError
from cbir.core.interface import command
from cbir.core.metadata import metadata_text, require_key
from cbir.core.places import Item
from cbir.core.types import Skipped
from cbir.describe.extraction import warm_up
from cbir.describe.recipe import Recipe
from cbir.describe.saliency import get_measure
from cbir.indexing.learning import learn_recipe
from cbir.indexing.reading import read_parts
from cbir.indexing.update import Report, note_outgrown
from cbir.media.files import Stat, failures_named, stream_digest
from cbir.media.sources import Source, checked_array
from cbir.media.thumbnails import thumbnail
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.recipes import load_recipe, save_recipe
from cbir.store.rows import NewPicture
from cbir.store.state import Encoding
from cbir.workers.batch import BatchReader

Items = Mapping[str, Source] | Iterable[Sequence[Any]]
"""Keys with their pictures, or tuples of a key, a picture and perhaps metadata."""

SECONDS_TO_WAIT = 30.0
"""For another process that is writing."""

_ITEMS_A_ROUND, _BYTES_A_ROUND = 1024, 256_000_000


@dataclass(frozen=True, eq=False)
class _Upload:
    key: str
    image: Source
    metadata: str | None

    @classmethod
    def of(cls, key: str, image: Source, metadata: Mapping[str, Any] | None = None) -> _Upload:
        require_key(key)
        return cls(key, bytes(image) if isinstance(image, bytearray | memoryview) else image, metadata_text(metadata))

    def __str__(self) -> str:
        return self.key

    @property
    def size(self) -> int:
        """The bytes that it holds in memory."""
        if isinstance(self.image, Image.Image):
            return 4 * self.image.width * self.image.height
        return sys.getsizeof(self.image)


class ItemWriter:
    """Threads may share one."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded: tuple[Encoding | None, Recipe] | None = None

    def put(
        self, key: str, image: Source, metadata: Mapping[str, Any] | None, keep_thumbnail: bool
    ) -> tuple[int, bool]:
        """The item's id, and whether it replaced another."""
        upload, (encoding, recipe) = _Upload.of(key, image, metadata), self.recipe()
        picture = _read(recipe, keep_thumbnail, upload)
        with self._store.locked(seconds=SECONDS_TO_WAIT):
            replaced = self._commit([picture], encoding, recipe)
            stored = self._store.catalogue.item(key)
            self._store.postings.settle_if_due()
        assert stored
        return stored.id, bool(replaced)

    def put_many(self, items: Items, keep_thumbnail: bool, reader: BatchReader) -> Report:
        report, done, (encoding, recipe) = Report(), 0, self.recipe()
        warm_up(recipe)
        for uploads in _rounds(items, report):
            total = len(items) if isinstance(items, Sized) else done + len(uploads)
            shifted = replace(reader, progress=partial(_report_progress, reader, done, total))
            read = list(shifted.outcomes(partial(_read, recipe, keep_thumbnail), uploads, "Indexing"))
            report.skipped += [
                Skipped(u.key, outcome.reason) for u, outcome in read if isinstance(outcome, PictureError)
            ]
            # Of several with one key, the last is stored.
            pictures = list({u.key: outcome for u, outcome in read if isinstance(outcome, NewPicture)}.values())
            with self._store.locked(seconds=SECONDS_TO_WAIT):
                replaced = self._commit(pictures, encoding, recipe)
                self._store.postings.settle_if_due()
            report.added, report.updated = report.added + len(pictures) - replaced, report.updated + replaced
            done += len(uploads)
        note_outgrown(self._store, report)
        return report

    def delete(self, key: str) -> bool:
        require_key(key)
        with self._store.locked(seconds=SECONDS_TO_WAIT):
            if self._store.catalogue.item(key) is None:
                return False
            self._store.catalogue.commit(Edits([Item(key)]))
            self._store.postings.settle_if_due()
        return True

    def recipe(self) -> tuple[Encoding | None, Recipe]:
        """The index's, which one that has never held a picture is given now."""
        store, loaded = self._store, self._loaded
        if loaded is None or not self._is_current(*loaded):
            if store.catalogue.encoding() is None:
                with store.locked(seconds=SECONDS_TO_WAIT):
                    self._start()
            encoding, recipe = store.catalogue.encoding(), load_recipe(store)
            assert recipe
            loaded = self._loaded = encoding, recipe
        return loaded

    def _start(self) -> None:
        state = self._store.catalogue.state()
        if state.encoding:  # another writer was quicker
            return
        if state.settings.vocabulary == "own" or get_measure(state.settings.saliency).learning:
            raise CbirError(
                "these settings are learnt from a collection, and the index is empty: "
                f"first add a sample with {command('cbir index FOLDER')}"
            )
        save_recipe(self._store, learn_recipe(state.settings, [], BatchReader()))

    def _is_current(self, encoding: Encoding | None, recipe: Recipe) -> bool:
        return (self._store.catalogue.encoding(), self._store.catalogue.settings()) == (encoding, recipe.settings)

    def _commit(self, pictures: list[NewPicture], encoding: Encoding | None, recipe: Recipe) -> int:
        """Returns how many of them replaced another. It needs the writer's lock."""
        if not self._is_current(encoding, recipe):
            raise IndexBusyError("the index was given other settings while the picture was read: put it again")
        replaced = len(self._store.catalogue.ids_of(picture.key for picture in pictures))
        self._store.catalogue.commit(Edits(added=pictures))
        return replaced


def _read(recipe: Recipe, keep_thumbnail: bool, upload: _Upload) -> NewPicture:
    content = upload.image if isinstance(upload.image, bytes) else b""
    return read_parts(recipe, Item(upload.key), upload.image)._replace(
        digest=stream_digest(io.BytesIO(content)) if content else b"",
        stat=Stat(len(content), time.time_ns()),
        metadata=upload.metadata,
        thumbnail=thumbnail(upload.image).jpeg if keep_thumbnail else None,
    )


def _rounds(items: Items, report: Report) -> Iterator[list[_Upload]]:
    """As many at a time as can be held in memory, so that `items` may be a generator of any length."""
    uploads: list[_Upload] = []
    held = 0
    for item in items.items() if isinstance(items, Mapping) else items:
        if not isinstance(item, tuple | list) or len(item) not in (2, 3):
            raise UsageError("an item is not a tuple: give (key, image) or (key, image, metadata)")
        try:
            upload = _sendable(_Upload.of(*item))
        except (PictureError, UsageError) as error:
            report.skipped.append(Skipped(str(item[0]), getattr(error, "reason", str(error))))
            continue
        uploads.append(upload)
        held += upload.size
        if len(uploads) >= _ITEMS_A_ROUND or held >= _BYTES_A_ROUND:
            yield uploads
            uploads, held = [], 0
    if uploads:
        yield uploads


def _sendable(upload: _Upload) -> _Upload:
    """With pixels of its own, as a generator may close its image or fill its array again."""
    image = upload.image
    if isinstance(image, Image.Image):
        with failures_named(upload.key):
            return replace(upload, image=image.copy())
    if not isinstance(image, bytes | np.ndarray | str | os.PathLike):
        raise UsageError(f"a {type(image).__name__} is no picture: give bytes, a PIL image, an array or a path")
    return replace(upload, image=checked_array(image).copy()) if isinstance(image, np.ndarray) else upload


def _report_progress(reader: BatchReader, before: int, total: int, stage: str, done: int, _: int) -> None:
    reader.progress(stage, before + done, total)
