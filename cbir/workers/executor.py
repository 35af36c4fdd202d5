"""What local processes and a Dask cluster have in common: how a job reaches a worker, and how a batch ends."""

import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from cbir.core.errors import PictureError
from cbir.core.interface import is_command_line, running_as
from cbir.core.trust import trust, trusted_names

SECONDS_A_BATCH = 60.0
SECONDS_TO_START = 300.0  # a slow device loads the libraries from an SD card


class Executor(Protocol):
    """Runs the job that it was opened with."""

    slots: int
    """How many batches it runs at once."""

    def submit(self, items: Sequence[Any]) -> Callable[[], list[Any]]:
        """Start a batch. The returned function waits for its outcomes, or raises BatchLostError."""


class BatchLostError(Exception):
    """A batch's worker died or hung. It is `blameless` if the cause was not in the files."""

    def __init__(self, reason: str, blameless: bool = False) -> None:
        super().__init__(reason)
        self.blameless = blameless


def timed_out(seconds: float) -> BatchLostError:
    return BatchLostError(f"its decoder did not finish within {seconds:g} seconds")


def run_batch(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """The function's result for each item, or the PictureError that it raised."""
    outcomes = []
    for item in items:
        try:
            outcomes.append(function(item))
        except PictureError as error:
            outcomes.append(error)
    return outcomes


@dataclass(frozen=True)
class Job:
    """A function, with what it needs to know of the process that sends it."""

    function: Callable[[Any], Any]
    command_line: bool
    trusted: frozenset[str]
    from_main: dict[str, Any]
    """The trusted functions that the caller's own script defines. A worker cannot import those."""

    @classmethod
    def pack(cls, function: Callable[[Any], Any]) -> bytes:
        import cloudpickle

        trusted, main = trusted_names(), vars(sys.modules["__main__"])
        from_main = {name: value for name, value in main.items() if f"__main__:{name}" in trusted}
        return cloudpickle.dumps(cls(function, is_command_line(), trusted, from_main))

    @staticmethod
    def unpack(data: bytes) -> Job:
        """A worker trusts a user's function only if the sender does."""
        job = pickle.loads(data)
        for name in job.trusted:
            trust(name)
        vars(sys.modules["__main__"]).update(job.from_main)
        return job

    def __call__(self, item: Any) -> Any:
        with running_as(self.command_line):
            return self.function(item)
