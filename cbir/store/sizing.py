"""How many bytes an index would take, without building it."""

import math
from collections.abc import Sequence

import numpy as np
from sqlalchemy import create_engine

from cbir.core.records import Record
from cbir.store.catalogue import Catalogue, NewPicture, Stat
from cbir.store.database import LAYOUT
from cbir.store.folder import Store
from cbir.store.postings import MOST_FEATURES, MOST_PICTURES
from cbir.store.schema import metadata
from cbir.store.segment import segment_bytes

_TYPICAL_STAT = Stat(2_000_000, 2**60)
_TYPICAL_DIGEST = bytes(16)
_BOOKKEEPING_BYTES = 2048  # the format version, the budget, the segments' names


class Sizer:
    """SQLite's sizes move in steps that depend on each blob's length, so it fills a catalogue in memory."""

    def __init__(self, store: Store) -> None:
        with store.reading() as catalogue:
            self._words = catalogue.get("words")
            kept = catalogue.state(), catalogue.all_assets(), list(catalogue.skips().values())
        self._connection = create_engine("sqlite://").connect()
        for pragma in LAYOUT:
            self._connection.exec_driver_sql(pragma)
        metadata.create_all(self._connection)
        model = Catalogue(self._connection)
        model.set(**kept[0])
        for asset in kept[1]:
            model.put_asset(*asset)
        model.put_skips(kept[2])
        self._connection.commit()
        self._fixed_bytes = self._catalogue_bytes()

    def predict(self, sample: Sequence[tuple[str, Record]], pictures: int) -> int:
        """For so many pictures like this sample of paths and their records."""
        Catalogue(self._connection).add([NewPicture(p, _TYPICAL_STAT, _TYPICAL_DIGEST, r) for p, r in sample])
        rows = self._catalogue_bytes() - self._fixed_bytes
        self._connection.rollback()
        words = np.concatenate([record.features["word"] for _, record in sample])
        features = len(words) * pictures // len(sample)
        fixed = self._fixed_bytes + _BOOKKEEPING_BYTES
        unused = 1 - np.count_nonzero(np.bincount(words)) / self._words
        used_words = round(self._words * (1 - unused ** (pictures / len(sample))))
        return fixed + rows * pictures // len(sample) + self.mapped_bytes(pictures, features, used_words)

    def mapped_bytes(self, pictures: int, features: int, used_words: int = 2**16) -> int:
        """Those of the segments, which queries bring into memory."""
        segments = max(1, math.ceil(max(pictures / MOST_PICTURES, features / MOST_FEATURES)))
        return segments * segment_bytes(-(-pictures // segments), -(-features // segments), self._words, used_words)

    def _catalogue_bytes(self) -> int:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return self._connection.exec_driver_sql(query).scalar_one()

    def close(self) -> None:
        self._connection.close()
        self._connection.engine.dispose()
