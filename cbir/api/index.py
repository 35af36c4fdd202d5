"""An index of pictures. Heavy modules load on first use, so that `cbir info` starts quickly."""

# Without it, `inspect.signature` would fail on the types that are imported late.
from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from cbir.core.arguments import as_paths, require_count, require_type
from cbir.core.filters import Filter, When, Where, Within
from cbir.core.metadata import require_key
from cbir.core.progress import Progress, silent
from cbir.core.settings import Effort, Settings
from cbir.core.types import Confirm, PathName, as_question
from cbir.indexing import update
from cbir.indexing.removal import remove
from cbir.indexing.settings import adopt_settings, require_settings
from cbir.indexing.update import Report
from cbir.indexing.wishes import Wishes, change_index
from cbir.store import info, repair
from cbir.store.folder import Store, locate
from cbir.store.rows import LARGEST_ID, Entry
from cbir.store.state import State
from cbir.workers.batch import BatchReader

if TYPE_CHECKING:
    import numpy as np

    from cbir.api.categories import Categories
    from cbir.api.objects import Objects
    from cbir.api.tuner import Tuner
    from cbir.core.types import Box
    from cbir.duplicates.results import DuplicateGroup
    from cbir.indexing.items import Items, ItemWriter
    from cbir.media.sources import Source
    from cbir.search.results import Answer
    from cbir.search.searcher import Focus, Searcher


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
        from cbir.describe.neural import find_model
        from cbir.describe.recipe import check_settings
        from cbir.indexing.models import with_model

        require_type("settings", settings, Settings | None, "a cbir.Settings")
        if settings:
            check_settings(settings)
            if settings.has_model and not find_model(settings.model):
                settings = with_model(settings, None, None, silent)
        if not (exist_ok and Store.exists(locate(folder))):
            return cls(Store.create(locate(folder), State(settings or Settings())))
        index = cls.open(folder)
        if settings:
            adopt_settings(index.store, settings)
            require_settings(index.settings, settings)
        return index

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def settings(self) -> Settings:
        return self.store.catalogue.settings()

    def add(
        self,
        *paths: PathName | Iterable[PathName],
        exclude: str | Sequence[str] = (),
        clear_excludes: bool = False,
        retry: bool = False,
        rebuild: Settings | None = None,
        model: PathName | None = None,
        patches: float | None = None,
        detail: int | None = None,
        pdfs: bool | None = None,
        videos: bool | None = None,
        workers: int | None = None,
        scheduler: str | None = None,
        confirm: bool | Confirm = False,
        progress: Progress = silent,
    ) -> Report:
        """Index these files and folders, or bring them up to date. With no paths, rescan every root.

        `exclude` adds gitignore patterns, which are remembered. `retry` reads skipped files again.
        `rebuild` indexes everything again with those settings. `confirm` agrees, or is asked, to forget
        many missing pictures at once. `model` adds a neural model, by name or from a folder, and "none" drops it.
        `patches` changes the share that DINOv2 computes. Both compute only the embeddings. `detail`, `pdfs` and
        `videos` change those settings, and read only the files that they concern.
        """
        require_type(
            "rebuild", rebuild, Settings | None, "the settings to build with: cbir.Settings(...) or index.settings"
        )
        named, reader = as_paths(*paths), BatchReader(workers, progress, scheduler)
        if paths and not named:  # an empty list must not start a scan of every root
            return Report()
        patterns = [exclude] if isinstance(exclude, str) else as_paths(exclude or ())
        run = update.Run(named, patterns, clear_excludes, retry, reader, as_question(confirm))
        with self.store.locked():
            return change_index(self.store, run, Wishes(rebuild, model, patches, detail, pdfs, videos))

    def put(
        self, key: str, image: Source, metadata: Mapping[str, Any] | None = None, *, thumbnail: bool = False
    ) -> int:
        """Store a picture under your own key, in place of any item with that key. Returns its id.

        It is on the disk, and found by queries, when this returns. `metadata` is anything that a JSON object can
        hold. No pixels are kept, unless you ask for a `thumbnail`.
        """
        return self.item_writer.put(key, image, metadata, thumbnail)[0]

    def put_many(
        self, items: Items, *, thumbnail: bool = False, workers: int | None = None, progress: Progress = silent
    ) -> Report:
        """As `put`, on every core, for tuples of a key, a picture and perhaps metadata. Bad ones are `skipped`."""
        return self.item_writer.put_many(items, thumbnail, BatchReader(workers, progress))

    def delete(self, key: str) -> bool:
        """Forget the item with this key. Returns whether there was one."""
        return self.item_writer.delete(key)

    def item(self, key: str) -> Entry | None:
        require_key(key)
        return self.store.catalogue.item(key)

    def remove(self, *paths: PathName | Iterable[PathName], confirm: bool | Confirm = False) -> int:
        """Forget files or folders until they are named to `add` again. Returns how many pictures that was.

        If ten or more of them are offline, `confirm` has to agree.
        """
        with self.store.locked():
            return remove(self.store, as_paths(*paths), as_question(confirm))

    def query(
        self,
        image: Source | Entry,
        *,
        top: int = 10,
        box: Box | None = None,
        verified_only: bool = False,
        min_confidence: float = 0.0,
        ranking: str | None = None,
        object: str | None = None,
        effort: Effort | None = None,
        within: Within = None,
        after: When = None,
        before: When = None,
        where: Where = None,
        exclude_self: bool = False,
    ) -> Answer:
        """Find pictures like a file, its bytes, a PIL image, or an RGB or grey array.

        One of the index's own `pictures` or items searches with its stored features, and needs no file.

        `box` is X1, Y1, X2, Y2 in pixels of the upright picture. `ranking` is "votes" or "bof"; the default
        is "votes", and "bof" for dense features. `object` names a model that picks the query's features.
        `effort` overrides the index's own. `min_confidence` leaves out the results whose `confidence` is lower.

        The search is among the pictures that lie `within` these folders, were taken from the start of `after` to
        the start of `before`, and have the metadata `where` names. `exclude_self` leaves out the query's own file.
        """
        from cbir.search.searcher import Request

        focus, wanted = self._focus(object), Filter.of(within, after, before, where)
        request = Request(top, box, verified_only, ranking, effort, focus, min_confidence, wanted, exclude_self)
        return self.searcher.query(image, request)

    def query_many(
        self,
        paths: PathName | Iterable[PathName],
        *,
        top: int = 10,
        box: Box | None = None,
        verified_only: bool = False,
        min_confidence: float = 0.0,
        ranking: str | None = None,
        object: str | None = None,
        effort: Effort | None = None,
        within: Within = None,
        after: When = None,
        before: When = None,
        where: Where = None,
        exclude_self: bool = False,
        workers: int | None = None,
        progress: Progress = silent,
    ) -> Iterator[Answer]:
        """Answer for each file, and each picture in each folder, in order. The options are those of `query`.

        A picture that cannot be read gets an answer with an `error`.
        """
        from cbir.search.searcher import Request

        focus, wanted = self._focus(object), Filter.of(within, after, before, where)
        request = Request(top, box, verified_only, ranking, effort, focus, min_confidence, wanted, exclude_self)
        named, reader = as_paths(paths), BatchReader(workers, progress)
        self.searcher.view().filtered(wanted)  # an empty index or a wrong folder fails here, and not at each answer
        return self.searcher.query_many(named, request, reader)

    def query_text(
        self,
        words: str,
        *,
        top: int = 10,
        within: Within = None,
        after: When = None,
        before: When = None,
        where: Where = None,
    ) -> Answer:
        """Find pictures that these English words describe. The index needs the model "siglip-base"."""
        return self.searcher.query_text(words, top, Filter.of(within, after, before, where))

    def embeddings(self) -> tuple[np.ndarray, np.ndarray]:
        """The pictures' ids, and a row of unit length for each: its embedding by the index's model, as float32."""
        from cbir.search.embeddings import stored_embeddings

        return stored_embeddings(self.searcher.view())

    def _focus(self, model: str | None) -> Focus | None:
        return None if model is None else self.objects.focus(model)

    def info(self) -> info.Info:
        return info.read_info(self.store)

    def other_files(self) -> list[str]:
        """The files that were passed over as being no pictures. `info` has the pictures that could not be read."""
        return info.other_files(self.store)

    def check(self) -> int:
        """Verify every byte. Rebuilds damaged segments and returns their number, or raises DamagedIndexError."""
        return repair.check(self.store)

    def pictures(self, after: int = 0, limit: int | None = None) -> list[Entry]:
        """The indexed pictures whose ids are above `after`, in the order they were added."""
        require_count("after", after, 0, LARGEST_ID)
        if limit is not None:
            require_count("limit", limit)
        return self.store.catalogue.entries(int(after), limit and int(limit))

    def picture(self, picture_id: int) -> Entry | None:
        require_count("picture_id", picture_id, -LARGEST_ID, LARGEST_ID)
        return self.store.catalogue.entries_by_id([int(picture_id)]).get(picture_id)

    def duplicates(
        self,
        *,
        similar: bool = False,
        between: Sequence[PathName] | None = None,
        keep: PathName | Iterable[PathName] = (),
        workers: int | None = None,
        progress: Progress = silent,
    ) -> list[DuplicateGroup]:
        """Groups of copies, each with its best first. Deleting the others loses nothing; cbir itself deletes none.

        `similar` adds the pictures that differ visibly, or could not be compared. `between` names two folders, and
        leaves only the pairs across them. No file in a folder to `keep` is marked `safe`.
        """
        from cbir.duplicates.finder import find_duplicates
        from cbir.duplicates.results import without_similar

        groups = find_duplicates(self.searcher, as_paths(keep), as_paths(between or ()), BatchReader(workers, progress))
        return groups if similar else without_similar(groups)

    @functools.cached_property
    def objects(self) -> Objects:
        self._spare_memory()
        from cbir.api.objects import Objects

        return Objects(self.store, self.searcher)

    @functools.cached_property
    def categories(self) -> Categories:
        from cbir.api.categories import Categories

        return Categories(self.store)

    @functools.cached_property
    def tuner(self) -> Tuner:
        self._spare_memory()
        from cbir.api.tuner import Tuner

        return Tuner(self.store)

    @functools.cached_property
    def searcher(self) -> Searcher:
        self._spare_memory()
        from cbir.search.searcher import Searcher

        return Searcher(self.store)

    @functools.cached_property
    def item_writer(self) -> ItemWriter:
        self._spare_memory()
        from cbir.indexing.items import ItemWriter

        return ItemWriter(self.store)

    def _spare_memory(self) -> None:
        """To be called before the heavy modules are imported."""
        state = self.store.catalogue.state()
        if state.budget and state.budget.max_memory:
            from cbir.describe.precompile import precompile, prepare_apart

            precompile()
            if state.settings.has_model:
                prepare_apart(state.settings.model)

    def __len__(self) -> int:
        return self.store.catalogue.totals().pictures

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        for holds_a_view in ("searcher", "objects"):
            vars(self).pop(holds_a_view, None)
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
