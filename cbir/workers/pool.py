"""Run one job on many files, so that a file which crashes or hangs its decoder costs only itself."""

import collections
import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from cbir.core.errors import PictureError, PictureUnavailableError
from cbir.core.settings import require_count

T = TypeVar("T")

SECONDS_A_FILE = 60.0
_BATCH = 16


class BatchLostError(Exception):
    """A batch's worker died or hung. `blameless` if the cause was not in the files."""

    def __init__(self, reason: str, blameless: bool = False) -> None:
        super().__init__(reason)
        self.blameless = blameless


class Executor(Protocol):
    """Runs the job it was opened with, on this machine or a cluster."""

    slots: int

    def submit(self, paths: Sequence[str]) -> Callable[[], list[Any]]:
        """Start a batch. The returned function waits for its outcomes, or raises BatchLostError."""


@dataclass(frozen=True)
class Workers:
    count: int | None = None
    """Local processes; by default one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler to use instead."""

    def __post_init__(self) -> None:
        if self.count is not None:
            require_count("workers", self.count, 1, 1024)

    def map(self, job: Callable[[str], T], paths: Sequence[str]) -> Iterator[tuple[str, T | PictureError]]:
        """Yield each path in order, with the job's result or the reason why it has none.

        Run the job's kernels once beforehand, so that each worker does not compile them.
        """
        if not paths:
            return
        if self.scheduler:
            from cbir.workers.cluster import cluster_executor

            opened = cluster_executor(job, self.scheduler)
        else:
            opened = _local_executor(job, min(self.count or core_count(), len(paths)))
        with opened as executor:
            size = max(1, min(_BATCH, len(paths) // (4 * executor.slots)))
            running: collections.deque[tuple[Sequence[str], Callable[[], list[Any]]]] = collections.deque()
            for start in range(0, len(paths), size):
                batch = paths[start : start + size]
                running.append((batch, executor.submit(batch)))
                if len(running) > 8 * executor.slots:
                    yield from _outcomes(executor, *running.popleft())
            while running:
                yield from _outcomes(executor, *running.popleft())


def _outcomes(executor: Executor, batch: Sequence[str], wait: Callable[[], list[Any]]) -> Iterator[tuple[str, Any]]:
    try:
        yield from zip(batch, wait(), strict=True)
    except BatchLostError:
        # Alone, and for the second time: only then is a file to blame.
        for path in batch:
            try:
                yield path, executor.submit([path])()[0]
            except BatchLostError as lost:
                yield path, (PictureUnavailableError if lost.blameless else PictureError)(path, str(lost))


def run_batch(job: Callable[[str], T], paths: Sequence[str]) -> list[T | PictureError]:
    outcomes: list[T | PictureError] = []
    for path in paths:
        try:
            outcomes.append(job(path))
        except PictureError as error:
            outcomes.append(error)
    return outcomes


def hung() -> BatchLostError:
    return BatchLostError(f"its decoder did not finish within {SECONDS_A_FILE:g} seconds")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Stop the libraries' own thread pools: they waste time on small pictures, and do not survive a fork."""
    import cv2
    from threadpoolctl import threadpool_limits

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        cv2.setNumThreads(threads)


def _context() -> Any:
    """Both ways to start a worker leave the caller's script alone, so it needs no `__main__` guard."""
    if sys.platform == "linux":
        return multiprocessing.get_context("fork")
    from loky.backend import get_context

    return get_context("loky")


@dataclass(frozen=True)
class _LocalExecutor:
    pool: Any
    slots: int

    def submit(self, paths: Sequence[str]) -> Callable[[], list[Any]]:
        from pebble import ProcessExpired

        future = self.pool.schedule(_run_in_worker, [paths], timeout=SECONDS_A_FILE)

        def wait() -> list[Any]:
            try:
                return future.result()
            except TimeoutError:
                raise hung() from None
            except ProcessExpired as death:
                if death.exitcode == -9:
                    raise BatchLostError("its worker was killed, perhaps for lack of memory", True) from None
                raise BatchLostError("it crashed its decoder") from None

        return wait


@contextlib.contextmanager
def _local_executor(job: Callable[[str], Any], count: int) -> Iterator[Executor]:
    from pebble import ProcessPool

    with one_thread():
        pool = ProcessPool(count, initializer=_start_worker, initargs=[job, os.getpid()], context=_context())
        try:
            yield _LocalExecutor(pool, count)  # type: ignore[misc]
        finally:
            pool.stop()
            pool.join()


_worker_state: dict[str, Any] = {}


def _start_worker(job: Callable[[str], Any], parent: int) -> None:
    limits = one_thread()
    limits.__enter__()
    _worker_state.update(job=job, limits=limits)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()


def _exit_with(parent: int) -> None:
    """A killed parent cannot stop its workers, so they watch it."""
    pause = threading.Event()
    while os.getppid() == parent:
        pause.wait(0.1)
    os._exit(1)


def _run_in_worker(paths: Sequence[str]) -> list[Any]:
    return run_batch(_worker_state["job"], paths)
