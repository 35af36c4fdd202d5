"""Run a job on a Dask cluster. Its workers read the files themselves, at the same paths."""

import contextlib
import functools
import os
import pickle
import socket
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from importlib import metadata
from typing import Any

from cbir.core.errors import CbirError, PictureUnavailableError, UsageError, missing_extra
from cbir.core.interface import option
from cbir.core.progress import on_keep_alive
from cbir.workers import executor
from cbir.workers.executor import BatchLostError, Executor, Job, run_batch, timed_out

SECONDS_TO_CONNECT = 10.0
SECONDS_WITHOUT_WORKERS = 30.0

_SECONDS_A_LOOK = 1.0


@contextlib.contextmanager
def cluster_executor(job: Callable[[str], Any], address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise CbirError(missing_extra("cluster", option("scheduler"))) from None
    try:
        client = Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"{option('scheduler')} is {address!r} ({error}): write it like tcp://HOST:8786") from None
    except (OSError, TypeError, RuntimeError) as error:
        raise CbirError(
            f"no Dask scheduler answers at {address} ({str(error).splitlines()[0]}): "
            "start one with `dask scheduler`, and give the address that it prints"
        ) from None
    with client:
        yield _ClusterExecutor(client, address, job)


class _ClusterExecutor:
    def __init__(self, client: Any, address: str, job: Callable[[str], Any]) -> None:
        self._client, self._address = client, address
        self.slots = self._threads()
        # A task's result, unlike scattered data, is made again when the workers that held it die.
        self._job = client.submit(bytes, Job.pack(job), pure=False)

    def submit(self, paths: Sequence[str]) -> Callable[[], list[Any]]:
        self.slots = self._threads()  # workers come and go
        # As bytes, since Dask would take a string for the name of a task, and cannot send every file name.
        files = pickle.dumps([(path, _size(path)) for path in paths])
        with self._explained():
            future = self._client.submit(
                _run_on_worker, self._job, files, _version(), executor.SECONDS_A_BATCH, pure=False
            )
        return functools.partial(self._wait, future)

    def _wait(self, future: Any) -> list[Any]:
        from distributed import KilledWorker

        with self._explained():
            while True:
                try:
                    return pickle.loads(future.result(_SECONDS_A_LOOK))
                except TimeoutError:
                    self._threads()
                except KilledWorker:  # the scheduler has tried several, and cannot tell what killed them
                    raise BatchLostError("the cluster's workers died while reading it", blameless=True) from None

    def _threads(self) -> int:
        """How many the workers have. Without any, a task would wait for ever."""
        started = time.monotonic()
        with self._explained():
            while not (threads := sum(self._client.nthreads().values())):
                if time.monotonic() > started + SECONDS_WITHOUT_WORKERS:
                    raise CbirError(
                        f"the Dask cluster at {self._address} has had no workers for {SECONDS_WITHOUT_WORKERS:g} "
                        f"seconds: start some with `dask worker {self._address}`, and run this again"
                    )
                time.sleep(_SECONDS_A_LOOK / 4)
        return threads

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, CbirError | BatchLostError):
                raise
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise CbirError(
                    f"lost the Dask scheduler at {self._address}: start it again, and run this again to go on"
                ) from None
            raise CbirError(
                f"the Dask cluster at {self._address} cannot run cbir ({str(error).partition(chr(10))[0]}): "
                "install this version of it for the scheduler and for every worker"
            ) from error


def _size(path: str) -> int | None:
    with contextlib.suppress(OSError):
        return os.path.getsize(path)
    return None


@functools.cache
def _version() -> str:
    return metadata.version("cbir")


def _run_on_worker(pickled_job: bytes, files: bytes, version: str, seconds: float) -> bytes:
    if version != _version():  # its features could differ
        raise CbirError(f"the worker on {socket.gethostname()} has cbir {_version()}: install {version} there")
    job, sizes = _unpickled(pickled_job), pickle.loads(files)

    def read(path: str) -> Any:
        if _size(path) != dict(sizes)[path]:
            raise PictureUnavailableError(
                path, f"the worker on {socket.gethostname()} does not see this file; mount it there at the same path"
            )
        return job(path)

    # A hung decoder cannot be stopped, but on a thread of its own it can be left behind.
    outcomes: Future[list[Any]] = Future()

    has_progressed = threading.Event()

    def run() -> None:
        on_keep_alive(has_progressed.set)
        try:
            outcomes.set_result(run_batch(read, [path for path, _ in sizes]))
        except Exception as error:
            outcomes.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([outcomes], seconds).done:
        if not has_progressed.is_set():
            raise timed_out(seconds)
        has_progressed.clear()
    return pickle.dumps(outcomes.result())


@functools.lru_cache(maxsize=1)
def _unpickled(job: bytes) -> Callable[[str], Any]:
    import cv2

    cv2.setNumThreads(1)  # Dask gives each core a task
    return Job.unpack(job)
