"""One worker process. It is sent calls through a pipe, and sends back each one's result."""

import contextlib
import logging
import logging.handlers
import multiprocessing
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from cbir.core.errors import CbirError
from cbir.core.processes import out_of_reach_of_ctrl_c, wait_for_parent
from cbir.core.progress import on_keep_alive
from cbir.workers.executor import BatchLostError, timed_out
from cbir.workers.threads import one_thread

_SECONDS_A_SIGN_OF_LIFE, _STILL_WORKING = 0.2, None
_KILLED = -9  # the exit code after SIGKILL, which is what the kernel sends when memory runs out
# It leaves the caller's script alone, which therefore needs no `__main__` guard.
_START = "import sys; sys.path[:] = sys.argv[2:]; from cbir.workers.process import serve_pipes; serve_pipes()"

log = logging.getLogger("cbir")


class WorkerProcess:
    def __init__(self, process: Any, calls: IO[bytes], replies: IO[bytes]) -> None:
        self._process, self._calls, self._replies = process, calls, replies
        self.is_forked = not isinstance(process, subprocess.Popen)

    @classmethod
    def spawn(cls) -> Self:
        """Start a new Python, which shares no lock, thread or signal handler with this process."""
        try:
            process = subprocess.Popen(
                [sys.executable, "-c", _START, str(os.getpid()), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                **out_of_reach_of_ctrl_c(),
            )
        except OSError as error:
            raise CbirError(f"cannot start a worker with {sys.executable} ({error.strerror})") from error
        assert process.stdin and process.stdout
        return cls(process, process.stdin, process.stdout)

    @classmethod
    def fork(cls) -> Self:
        """Copy this process, which saves loading the libraries again. It must be cbir's own, with one thread."""
        calls, replies = _pipe(), _pipe()
        process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(calls[0], replies[1], os.getpid()), daemon=True
        )
        process.start()
        calls[0].close()
        replies[1].close()
        return cls(process, calls[1], replies[0])

    def call(self, function: Callable[[], Any], seconds: float) -> Any:
        """Raises what the function raised, or BatchLostError if the process died or was silent for too long."""
        heard_at = time.monotonic()
        try:
            with self._deadline(seconds):
                pickle.dump(function, self._calls)
                self._calls.flush()
                reply = pickle.load(self._replies)
            while reply is _STILL_WORKING:
                heard_at = time.monotonic()
                with self._deadline(seconds):
                    reply = pickle.load(self._replies)
        except EOFError, OSError, pickle.UnpicklingError:
            if time.monotonic() >= heard_at + seconds:
                raise timed_out(seconds) from None
            if self._wait() == _KILLED:
                raise BatchLostError("its worker was killed, perhaps for lack of memory", blameless=True) from None
            raise BatchLostError("it crashed its decoder") from None
        result, error, messages = reply
        for level, message in messages:
            log.log(level, message)
        if error:
            raise error
        return result

    def is_alive(self) -> bool:
        return self._process.is_alive() if self.is_forked else self._process.poll() is None

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._wait()
        for pipe in (self._calls, self._replies):
            with contextlib.suppress(OSError):  # a call that was never read
                pipe.close()

    @contextlib.contextmanager
    def _deadline(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(seconds, self.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def _wait(self) -> int:
        if not self.is_forked:
            return self._process.wait()
        self._process.join()
        return self._process.exitcode


def serve_pipes() -> None:
    """A spawned worker's main function. Whatever a job prints goes to stderr, out of the replies' way."""
    calls, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    _serve(calls, replies, int(sys.argv[1]) if sys.platform == "win32" else os.getppid())


def _serve(calls: IO[bytes], replies: IO[bytes], parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=[parent], daemon=True).start()
    warnings.filterwarnings("ignore", module="PIL")  # odd metadata is no concern of a search
    logged: queue.SimpleQueue[logging.LogRecord] = queue.SimpleQueue()
    log.handlers, log.propagate = [logging.handlers.QueueHandler(logged)], False
    spoke_at = 0.0

    def report_life() -> None:
        nonlocal spoke_at
        if time.monotonic() > spoke_at + _SECONDS_A_SIGN_OF_LIFE:
            pickle.dump(_STILL_WORKING, replies)
            replies.flush()
            spoke_at = time.monotonic()

    on_keep_alive(report_life)
    with one_thread(), contextlib.suppress(EOFError, OSError):  # on Windows a closed pipe gives EINVAL
        while True:
            function, spoke_at = pickle.load(calls), time.monotonic()
            try:
                reply: tuple[Any, Exception | None] = function(), None
            except Exception as error:
                if not isinstance(error, CbirError):
                    error.add_note(f"In a worker:\n{traceback.format_exc()}")
                reply = None, error
            records = [logged.get() for _ in range(logged.qsize())]
            pickle.dump((*reply, [(record.levelno, record.getMessage()) for record in records]), replies)
            replies.flush()
    os._exit(0)


def _exit_with(parent: int) -> None:
    """A killed parent cannot stop its workers, so they watch it."""
    wait_for_parent(parent)
    os._exit(1)


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
