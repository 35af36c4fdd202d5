"""Run one function over many pictures, so that a file which crashes or hangs its decoder costs only itself."""

import collections
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from cbir.core.arguments import require_count, require_type
from cbir.core.errors import NonImageError, PictureError, PictureUnavailableError
from cbir.core.progress import Progress, silent, tracked
from cbir.core.types import Skipped
from cbir.workers.executor import BatchLostError, Executor, run_batch
from cbir.workers.threads import core_count

_MOST_WORKERS = 1024
_LARGEST_BATCH = 16
_FEWEST_BATCHES = 4  # for each worker, so that they finish at about the same time
_BATCHES_AHEAD = 8  # for each worker: enough to keep it busy during a commit


@dataclass(frozen=True)
class BatchReader:
    """The worker pool and the progress callback.

    A function may be any that cloudpickle can send. Run its kernels once beforehand, or each worker compiles them.
    """

    workers: int | None = None
    """Local processes; by default one for each core."""
    progress: Progress = silent
    scheduler: str | None = None
    """The address of a Dask scheduler to use instead. The items must then be paths."""
    skipped: list[Skipped] = field(default_factory=list)
    """The pictures that `results` could not read."""

    def __post_init__(self) -> None:
        if self.workers is not None:
            require_count("workers", self.workers, 1, _MOST_WORKERS)
        require_type("progress", self.progress, Callable, "a function of the stage, the steps done and the total")
        require_type("scheduler", self.scheduler, str | None, "an address such as tcp://HOST:8786")

    def outcomes[Item, T](
        self, function: Callable[[Item], T], items: Sequence[Item], stage: str
    ) -> Iterator[tuple[Item, T | PictureError]]:
        """Each item in order, with the function's result or the reason why it has none."""
        return tracked(self._map(function, items), len(items), stage, self.progress)

    def results[T](self, function: Callable[[str], T], paths: Sequence[str], stage: str) -> Iterator[tuple[str, T]]:
        """Each path that can be read, with the function's result. The other pictures are noted in `skipped`."""
        for path, outcome in self.outcomes(function, paths, stage):
            if not isinstance(outcome, PictureError):
                yield path, outcome
            elif not isinstance(outcome, NonImageError):
                self.skip(path, outcome.reason)

    def first_results[T](
        self, function: Callable[[str], T], paths: Sequence[str], most: int, stage: str
    ) -> dict[str, T]:
        """The function's results for the first so many of the paths that can be read."""
        results: dict[str, T] = {}
        tried, total = 0, min(most, len(paths))
        self.progress(stage, 0, total)
        while len(results) < most and tried < len(paths):
            # The rounds grow, so that a long run of unreadable files takes few of them.
            some = paths[tried : tried + max(most - len(results), tried // 4)]
            tried += len(some)
            for path, outcome in self._map(function, some):
                if not isinstance(outcome, PictureError) and len(results) < most:
                    results[path] = outcome
                    self.progress(stage, len(results), total)
        self.progress(stage, total, total)
        return results

    def answers[T](
        self, function: Callable[[str], T], named: Sequence[tuple[str, Sequence[str]]], stage: str
    ) -> Iterator[tuple[str, T | None, str | None]]:
        """For places that a user named, each with its files: a path, and either a result or an error message.

        A folder's other files are passed over, but every place gets an answer. A lone file is read in this process.
        """
        files = [(place, path) for place, paths in named for path in paths]
        paths = [path for _, path in files]
        outcomes: Iterator[tuple[str, Any]]
        if len(paths) == 1:
            outcomes = zip(paths, run_batch(function, paths), strict=True)
        else:
            outcomes = self.outcomes(function, paths, stage)
        answered = set()
        for (path, outcome), (place, _) in zip(outcomes, files, strict=True):
            if isinstance(outcome, NonImageError) and path != place:
                continue
            answered.add(place)
            yield (path, None, str(outcome)) if isinstance(outcome, PictureError) else (path, outcome, None)
        for place, _ in named:
            if place not in answered:
                yield place, None, f"no pictures in {place}: name a picture, or a folder that holds some"

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(path, reason))

    def _map[Item, T](
        self, function: Callable[[Item], T], items: Sequence[Item]
    ) -> Iterator[tuple[Item, T | PictureError]]:
        if not items:
            return
        with self._executor(function, len(items)) as executor:
            size = max(1, min(_LARGEST_BATCH, len(items) // (_FEWEST_BATCHES * executor.slots)))
            running: collections.deque[tuple[Sequence[Item], Callable[[], list[Any]]]] = collections.deque()
            for start in range(0, len(items), size):
                batch = items[start : start + size]
                running.append((batch, executor.submit(batch)))
                if len(running) > _BATCHES_AHEAD * executor.slots:
                    yield from _collect(executor, *running.popleft())
            while running:
                yield from _collect(executor, *running.popleft())

    def _executor(self, function: Callable[[Any], Any], items: int) -> AbstractContextManager[Executor]:
        if self.scheduler:
            from cbir.workers.cluster import cluster_executor

            return cluster_executor(function, self.scheduler)
        from cbir.workers.local import local_executor

        return local_executor(function, min(self.workers or core_count(), items))


def _collect[Item](
    executor: Executor, batch: Sequence[Item], wait: Callable[[], list[Any]]
) -> Iterator[tuple[Item, Any]]:
    try:
        yield from zip(batch, wait(), strict=True)
    except BatchLostError:
        # A file is to blame only if it fails alone, and for the second time.
        for item in batch:
            try:
                yield item, executor.submit([item])()[0]
            except BatchLostError as lost:
                failure = PictureUnavailableError if lost.blameless else PictureError
                yield item, failure(str(item), str(lost))
