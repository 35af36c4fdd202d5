"""Share out the jobs that a server is given at the same time.

Threads alone gain little, as much of a query holds Python's lock. So one job at a time runs in this process, and the
others in workers. Those start only once jobs overlap, and end when they have been idle for a while.
"""

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from cbir.core.errors import CbirError, PictureError
from cbir.core.interface import is_command_line
from cbir.workers.executor import SECONDS_TO_START, BatchLostError, Job
from cbir.workers.idle import IdleWorkers
from cbir.workers.process import WorkerProcess

_SECONDS_A_JOB = 600.0


class Overflow:
    """A job is a function of one `subject`, such as an index. A worker gets its own, from `reopen`."""

    def __init__(self, subject: Any, reopen: Callable[[], Any], most_workers: int) -> None:
        self._subject, self._reopen, self._most_workers = subject, reopen, most_workers
        self._here, self._starting = threading.Lock(), threading.Lock()
        self._idle, self._started = IdleWorkers(), dict[WorkerProcess, threading.Thread]()

    def run[T](self, job: Callable[[Any], T]) -> T:
        """It has to be a function that pickle can name, or a partial of one."""
        if self._here.acquire(blocking=False):
            try:
                return job(self._subject)
            finally:
                self._here.release()
        if (worker := self._idle.take()) is None:
            self._start_worker()
            return job(self._subject)
        try:
            return worker.call(partial(Job(_run, is_command_line(), frozenset(), {}), job), _SECONDS_A_JOB)
        except BatchLostError as lost:
            raise PictureError("the picture", str(lost)) from None
        finally:
            self._idle.add(worker)  # which passes over one that has died

    def close(self) -> None:
        """It waits for any worker that is still starting, so as to leave none behind."""
        with self._starting:
            self._most_workers = 0
            for preparation in self._started.values():
                preparation.join()
        self._idle.close()

    def _start_worker(self) -> None:
        with self._starting, contextlib.suppress(CbirError):
            self._started = {worker: thread for worker, thread in self._started.items() if worker.is_alive()}
            if len(self._started) < self._most_workers:
                worker = WorkerProcess.spawn()
                self._started[worker] = threading.Thread(target=self._prepare, args=[worker], daemon=True)
                self._started[worker].start()

    def _prepare(self, worker: WorkerProcess) -> None:
        try:
            worker.call(partial(_open, self._reopen), SECONDS_TO_START)
        except BatchLostError, CbirError:  # this process meets the same fault, and reports it
            worker.close()
        else:
            self._idle.add(worker)


# The rest runs in a worker.
_subjects: list[Any] = []


def _open(reopen: Callable[[], Any]) -> None:
    _subjects.append(reopen())


def _run[T](job: Callable[[Any], T]) -> T:
    return job(_subjects[0])
