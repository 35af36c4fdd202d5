"""Spawned workers that wait a while for more work, as starting one is slow."""

import threading

from cbir.workers.process import WorkerProcess

_IDLE_SECONDS = 30.0


class IdleWorkers:
    def __init__(self) -> None:
        self._timers: dict[WorkerProcess, threading.Timer] = {}

    def add(self, worker: WorkerProcess) -> None:
        timer = self._timers[worker] = threading.Timer(_IDLE_SECONDS, self._retire, [worker])
        timer.daemon = True
        timer.start()

    def take(self) -> WorkerProcess | None:
        for worker in reversed(list(self._timers)):
            # A dictionary's pop is atomic, so only one thread gets each worker.
            if timer := self._timers.pop(worker, None):
                timer.cancel()
                if worker.is_alive():
                    return worker
                worker.close()
        return None

    def close(self) -> None:
        while worker := self.take():
            worker.close()

    def forget(self) -> None:
        """In a child that the host has forked: the workers are its parent's."""
        self._timers = {}

    def _retire(self, worker: WorkerProcess) -> None:
        if self._timers.pop(worker, None):
            worker.close()
