"""How a long job reports on itself, without knowing who is listening."""

import threading
from collections.abc import Callable, Iterable, Iterator

Progress = Callable[[str, int, int], None]
"""Called with the stage's name, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The listener for callers that want no progress."""


def tracked[T](items: Iterable[T], total: int, stage: str, progress: Progress) -> Iterator[T]:
    """Yield the items, reporting each one once the caller has dealt with it."""
    progress(stage, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        progress(stage, done, total)


_thread = threading.local()


def keep_alive() -> None:
    """Say that a long file is still being read, so that its worker is not taken for hung."""
    if listener := getattr(_thread, "listener", None):
        listener()


def on_keep_alive(listener: Callable[[], None]) -> None:
    """For this thread."""
    _thread.listener = listener
