"""How many bytes an index would take, without building it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbir.core.records import Record
from cbir.core.settings import Settings
from cbir.media.files import Stat
from cbir.store.catalogue import Catalogue, Edits
from cbir.store.database import Database
from cbir.store.folder import Store
from cbir.store.postings import MOST_FEATURES, MOST_PICTURES
from cbir.store.recipes import in_form
from cbir.store.rows import NewPicture
from cbir.store.segment import segment_bytes

_TYPICAL_STAT = Stat(2_000_000, 2**60, 2**60)
_TYPICAL_DIGEST = bytes(16)
_BOOKKEEPING_BYTES = 2048  # the format version, the budget, the segments' names


class SizeModel:
    """SQLite's sizes move in steps that depend on each blob's length, so it fills a catalogue in memory."""

    def __init__(self, store: Store, as_copy: bool = False) -> None:
        """A copy holds no names of removed or skipped files."""
        with store.database.reading():
            state, assets, skips = store.catalogue.state(), store.catalogue.assets(), store.catalogue.skips()
        assert state.encoding, "an index that has never held a picture has nothing to predict from"
        self._encoding = state.encoding
        if as_copy:
            state, skips = replace(state, scope=state.scope.without_names()), {}
        self._database = Database.in_memory()
        self._catalogue = Catalogue(self._database)
        self._catalogue.commit(Edits(skips=list(skips.values())), **vars(state))
        self._catalogue.put_assets(assets)
        self._fixed_bytes = self._catalogue_bytes([], state.settings)

    def predict(self, sample: Sequence[tuple[str, Record]], pictures: int, settings: Settings) -> int:
        """For so many pictures like this sample of keys and their records."""
        rows = self._catalogue_bytes(sample, settings) - self._fixed_bytes
        catalogue = self._fixed_bytes + _BOOKKEEPING_BYTES + rows * pictures // len(sample)
        if settings.compact:
            return catalogue
        words = np.concatenate([record.features["word"] for _, record in sample])
        features = len(words) * pictures // len(sample)
        unused_share = 1 - np.count_nonzero(np.bincount(words)) / self._encoding.words
        used_words = round(self._encoding.words * (1 - unused_share ** (pictures / len(sample))))
        return catalogue + self.mapped_bytes(settings, pictures, features, used_words)

    def mapped_bytes(self, settings: Settings, pictures: int, features: int, used_words: int = 2**16) -> int:
        """Those of the segments, which queries bring into memory."""
        count = max(1, math.ceil(max(pictures / MOST_PICTURES, features / MOST_FEATURES)))
        in_each = math.ceil(pictures / count), math.ceil(features / count)
        return count * segment_bytes(
            *in_each, self._encoding.words, used_words, in_form(self._encoding, settings).dimensions
        )

    def close(self) -> None:
        self._database.close()

    def _catalogue_bytes(self, sample: Sequence[tuple[str, Record]], settings: Settings) -> int:
        with self._database.reading() as connection:  # which ends in a rollback
            added = [NewPicture(key, record, _TYPICAL_DIGEST, _TYPICAL_STAT) for key, record in sample]
            self._catalogue.commit(Edits(added=added), encoding=in_form(self._encoding, settings))
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.exec_driver_sql(query).scalar_one()
