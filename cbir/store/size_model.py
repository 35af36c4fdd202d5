"""How many bytes an index would take, without building it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cbir.core.settings import Settings
from cbir.store.catalogue import Catalogue
from cbir.store.database import Database
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.postings import MOST_FEATURES, MOST_PICTURES
from cbir.store.recipes import in_form
from cbir.store.rows import NewPicture
from cbir.store.segment import segment_bytes

_BOOKKEEPING_BYTES = 2048  # the format version, the budget, the segments' names


class SizeModel:
    """SQLite's sizes move in steps that depend on each blob's length, so it fills a catalogue in memory."""

    def __init__(self, store: Store, as_copy: bool = False) -> None:
        """A copy holds no names of removed or skipped files."""
        with store.database.reading():
            state, assets, skips = store.catalogue.state(), store.catalogue.assets(), store.files.skips()
        assert state.encoding, "an index that has never held a picture has nothing to predict from"
        self._encoding = state.encoding
        if as_copy:
            state, skips = replace(state, scope=state.scope.without_names()), {}
        self._database = Database.in_memory()
        self._catalogue = Catalogue(self._database)
        self._catalogue.commit(Edits(skips=list(skips.values())), **vars(state))
        self._catalogue.put_assets(assets)
        self._fixed_bytes = self._catalogue_bytes([], state.settings)

    def predict(self, sample: Sequence[NewPicture], pictures: int, settings: Settings) -> int:
        """For so many records like those of this sample."""
        records = [part.record for picture in sample for part in picture.parts]
        rows = self._catalogue_bytes(sample, settings) - self._fixed_bytes
        catalogue = self._fixed_bytes + _BOOKKEEPING_BYTES + rows * pictures // len(records)
        if settings.compact:
            return catalogue
        words = np.concatenate([record.features["word"] for record in records])
        features = len(words) * pictures // len(records)
        unused_share = 1 - np.count_nonzero(np.bincount(words)) / self._encoding.words
        used_words = round(self._encoding.words * (1 - unused_share ** (pictures / len(records))))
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

    def _catalogue_bytes(self, sample: Sequence[NewPicture], settings: Settings) -> int:
        with self._database.reading() as connection:  # which ends in a rollback
            added = [picture.with_parts(part._replace(id=None) for part in picture.parts) for picture in sample]
            self._catalogue.commit(Edits(added=added), encoding=in_form(self._encoding, settings))
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            return connection.exec_driver_sql(query).scalar_one()
