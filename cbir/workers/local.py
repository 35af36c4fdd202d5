"""Run a job in processes on this machine.

The command line forks its workers. Another program's process is never forked, as its threads, locks and signal
handlers would be copied too. Its workers are spawned, and since that is slow, they wait a while for its next job.
"""

import atexit
import contextlib
import gc
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from cbir.core.errors import CbirError
from cbir.core.interface import is_command_line
from cbir.core.trust import trusted_names
from cbir.workers import executor
from cbir.workers.executor import BatchLostError, Executor, Job, run_batch
from cbir.workers.idle import IdleWorkers
from cbir.workers.process import WorkerProcess
from cbir.workers.threads import one_thread


@contextlib.contextmanager
def local_executor(function: Callable[[Any], Any], count: int) -> Iterator[Executor]:
    pool = _LocalExecutor(Job.pack(function), count)
    try:
        yield pool
        pool.release_workers()
    finally:
        pool.close()


class _LocalExecutor:
    """Each batch has a thread, which borrows a worker and waits for it."""

    def __init__(self, job: bytes, count: int) -> None:
        self.slots = count
        self._begin = partial(_begin, job, os.getcwd(), list(sys.path))
        self._forked: list[WorkerProcess] = []
        if is_command_line() and sys.platform == "linux" and threading.active_count() == 1:
            with one_thread():
                self._forked = [WorkerProcess.fork() for _ in range(count)]
        self._workers = set(self._forked)
        self._ready: queue.SimpleQueue[WorkerProcess] = queue.SimpleQueue()
        self._threads = ThreadPoolExecutor(count)

    def submit(self, items: Sequence[Any]) -> Callable[[], list[Any]]:
        return self._threads.submit(self._run, items).result

    def release_workers(self) -> None:
        """Once every batch is done. A worker that may have imported a user's code would miss later edits to it."""
        while not self._ready.empty() and not trusted_names():
            worker = self._ready.get()
            if not worker.is_forked:
                with contextlib.suppress(BatchLostError):
                    worker.call(_end, executor.SECONDS_A_BATCH)
                    self._workers.remove(worker)
                    _idle.add(worker)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in list(self._workers):
            worker.kill()
        self._threads.shutdown()
        for worker in self._workers:
            worker.close()

    def _run(self, items: Sequence[Any]) -> list[Any]:
        try:
            worker = self._ready.get_nowait()
        except queue.Empty:
            worker = self._start_worker()
        try:
            outcomes = worker.call(partial(_run, items), executor.SECONDS_A_BATCH)
        except BatchLostError:
            self._workers.remove(worker)
            worker.close()
            raise
        self._ready.put(worker)
        return outcomes

    def _start_worker(self) -> WorkerProcess:
        try:
            worker = self._forked.pop()
        except IndexError:
            worker = _idle.take() or WorkerProcess.spawn()
        self._workers.add(worker)
        try:
            worker.call(self._begin, executor.SECONDS_TO_START)
        except BatchLostError:
            raise CbirError(f"a worker did not start: check that {sys.executable} can import cbir") from None
        return worker


_idle = IdleWorkers()
atexit.register(_idle.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.forget)

# The rest runs in a worker.
_current: dict[str, Job] = {}


def _begin(job: bytes, folder: str, import_path: list[str]) -> None:
    os.chdir(folder)
    sys.path[:] = import_path
    _current["job"] = Job.unpack(job)


def _run(items: Sequence[Any]) -> list[Any]:
    return run_batch(_current["job"], items)


def _end() -> None:
    """Let go of the job's files and of the caller's folder, either of which would keep a drive busy."""
    _current.clear()
    gc.collect()
    os.chdir(os.path.abspath(os.sep))
