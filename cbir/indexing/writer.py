"""Store records by key, in small commits, so that an interrupted run loses little."""

import time
from typing import Self

from cbir.core.places import Item
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.rows import NewPicture, Skip

_SECONDS_A_COMMIT = 1.0
_PICTURES_A_COMMIT = 2000
_FEATURES_A_SEGMENT = 2_000_000  # a reader has to build whatever is not yet sealed


class Writer:
    """It needs the writer's lock and a saved recipe. Leaving its block commits the rest, and settles the segments."""

    def __init__(self, store: Store, has_readers: bool = True) -> None:
        """An index that is built aside has no readers, so it is sealed only at the end."""
        self._store, self._has_readers = store, has_readers
        self._added: dict[str | Item, NewPicture] = {}
        self._deleted: list[str] = []
        self._skips: list[Skip] = []
        self._unsealed_features, self._committed_at = 0, time.monotonic()

    def put(self, picture: NewPicture) -> None:
        """Store a picture, in place of any other with its key."""
        self._added[picture.key] = picture
        self._unsealed_features += sum(len(part.record.features) for part in picture.parts)
        self._commit_if_due()

    def delete(self, key: str) -> None:
        self._added.pop(key, None)
        self._deleted.append(key)

    def note_skip(self, skip: Skip) -> None:
        self._skips.append(skip)
        self._commit_if_due()

    def commit(self) -> None:
        if self._added or self._deleted or self._skips:
            self._store.catalogue.commit(Edits(self._deleted, skips=self._skips, added=list(self._added.values())))
        self._added, self._deleted, self._skips, self._committed_at = {}, [], [], time.monotonic()

    def _commit_if_due(self) -> None:
        if time.monotonic() > self._committed_at + _SECONDS_A_COMMIT or len(self._added) >= _PICTURES_A_COMMIT:
            self.commit()
            if self._has_readers and self._unsealed_features > _FEATURES_A_SEGMENT:
                self._store.postings.settle(merge=False)
                self._unsealed_features = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        if failure is None:
            self.commit()
            self._store.postings.settle()
