"""An index of pictures. Heavy modules load on first use, so that `cbir info` starts quickly."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cbir.core.errors import UsageError
from cbir.core.progress import Progress, silent
from cbir.core.settings import Effort, Settings, option_name
from cbir.core.types import Confirm, PathName, as_question
from cbir.indexing import update
from cbir.indexing.update import Report
from cbir.store import info
from cbir.store.catalogue import Entry
from cbir.store.folder import Store, locate
from cbir.workers.pool import Workers

if TYPE_CHECKING:
    from cbir.api.categories import Categories
    from cbir.api.objects import Objects
    from cbir.api.tuner import Tuner
    from cbir.core.types import Box
    from cbir.duplicates.groups import DuplicateGroup
    from cbir.media.images import Source
    from cbir.search.results import Answer
    from cbir.search.searcher import Searcher


class Index:
    """Make one with `create` or `open`. Any number of threads and processes may query it; one may write."""

    def __init__(self, store: Store) -> None:
        self.store = store

    @classmethod
    def open(cls, folder: PathName | None = None) -> Self:
        """Open an index: by default $CBIR_INDEX, else the nearest `index/` here or in a parent folder."""
        return cls(Store(locate(folder)))

    @classmethod
    def create(cls, folder: PathName, settings: Settings | None = None, *, exist_ok: bool = False) -> Self:
        """Make an empty index. With `exist_ok`, open the one that is there, unless its settings differ."""
        from cbir.describe.recipe import check_settings

        if settings:
            check_settings(settings)
        if exist_ok and Store.exists(locate(folder)):
            index = cls.open(folder)
            index.require_settings(settings or index.settings)
            return index
        return cls(Store.create(locate(folder), {"settings": asdict(settings or Settings())}))

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def settings(self) -> Settings:
        with self.store.reading() as catalogue:
            return Settings(**catalogue.get("settings"))

    def require_settings(self, settings: Settings) -> None:
        """Raise UsageError unless the index has these settings. One that has never held a picture takes them on."""
        stored = self.settings
        if differing := stored.differences(settings):
            if update.settle_on(self.store, settings):
                return
            has = ", ".join(f"{option_name(field)} {getattr(stored, field)}" for field in differing)
            raise UsageError(f"the index was built with {has}: keep that, or add --rebuild to index everything again")

    def add(
        self,
        *paths: PathName,
        exclude: str | Sequence[str] = (),
        clear_excludes: bool = False,
        retry: bool = False,
        rebuild: Settings | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        confirm: bool | Confirm = False,
        progress: Progress = silent,
    ) -> Report:
        """Index these files and folders, or bring them up to date. With no paths, rescan every root.

        `exclude` adds gitignore patterns, which are remembered. `retry` reads skipped files again.
        `rebuild` indexes everything again with those settings. `confirm` agrees, or is asked, to forget
        many missing pictures at once.
        """
        if not isinstance(rebuild, Settings | None):
            raise UsageError("rebuild takes the settings to build with: give cbir.Settings(...) or index.settings")
        exclude = [exclude] if isinstance(exclude, str) else exclude
        run = update.Run(
            paths, exclude, clear_excludes, retry, Workers(workers, scheduler), as_question(confirm), progress
        )
        with self.store.locked():
            if rebuild is None:
                return update.update(self.store, run)
            from cbir.describe.recipe import check_settings

            check_settings(rebuild)
            return update.rebuild(self.store, rebuild, run)

    def remove(self, *paths: PathName, confirm: bool | Confirm = False) -> int:
        """Forget files or folders until they are named to `add` again. Returns how many pictures that was.

        If ten or more of them are offline, `confirm` has to agree.
        """
        with self.store.locked():
            return update.remove(self.store, paths, as_question(confirm))

    def query(
        self,
        image: Source,
        *,
        top: int = 10,
        box: Box | None = None,
        verified_only: bool = False,
        ranking: str | None = None,
        object: str | None = None,
        effort: Effort | None = None,
    ) -> Answer:
        """Find pictures like a file, its bytes, a PIL image, or an RGB or grey array.

        `box` is X1, Y1, X2, Y2 in pixels of the upright picture. `ranking` is "votes" or "bof"; the default
        is "votes", and "bof" for dense features. `object` names a model that picks the query's features.
        `effort` overrides the index's own.
        """
        from cbir.search.searcher import Request

        focus = None if object is None else self.objects.focus(object)
        return self.searcher.query(image, Request(top, box, verified_only, ranking, effort, focus))

    def query_many(
        self, paths: PathName | Iterable[PathName], *, progress: Progress = silent, **options: Any
    ) -> Iterator[Answer]:
        """Answer for each file, and each picture in each folder, in order. It takes the options of `query`.

        A picture that cannot be read gets an answer with an `error`.
        """
        from cbir.search.batch import answer_each

        self.searcher.view()
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        return answer_each(functools.partial(self.query, **options), [os.fspath(path) for path in paths], progress)

    def info(self) -> info.Info:
        return info.read_info(self.store)

    def check(self) -> int:
        """Verify every byte. Rebuilds damaged segments and returns their number, or raises DamagedIndexError."""
        return info.check(self.store)

    def pictures(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """The indexed pictures whose ids are above `after`, in the order they were added."""
        with self.store.reading() as catalogue:
            return catalogue.entries(after, limit)

    def picture(self, picture_id: int) -> Entry | None:
        with self.store.reading() as catalogue:
            return catalogue.entries_by_id([picture_id]).get(picture_id)

    def duplicates(self, *, progress: Progress = silent) -> list[DuplicateGroup]:
        """Groups of copies and near-copies, each with its best copy first. Nothing is deleted."""
        from cbir.duplicates.groups import find_duplicates

        return find_duplicates(self.store, self.searcher.view(), progress)

    @functools.cached_property
    def objects(self) -> Objects:
        from cbir.api.objects import Objects

        return Objects(self.store, self.searcher)

    @functools.cached_property
    def categories(self) -> Categories:
        from cbir.api.categories import Categories

        return Categories(self.store)

    @functools.cached_property
    def tuner(self) -> Tuner:
        from cbir.api.tuner import Tuner

        return Tuner(self.store)

    @functools.cached_property
    def searcher(self) -> Searcher:
        from cbir.search.searcher import Searcher

        return Searcher(self.store)

    def __len__(self) -> int:
        with self.store.reading() as catalogue:
            return catalogue.totals()[0]

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        vars(self).pop("searcher", None)
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
