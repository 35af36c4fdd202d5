"""Reading folders of pictures to train on or to label, past whatever else is in them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from cbir.classify.validation import FOLDS
from cbir.core.errors import CbirError, PictureError
from cbir.core.progress import Progress, tracked
from cbir.core.settings import PICTURE_SIZE
from cbir.core.types import Skipped
from cbir.media.images import Picture, file_digest, is_bystander, load_picture
from cbir.workers.pool import Workers

T = TypeVar("T")


@dataclass(frozen=True)
class Reader:
    workers: Workers
    progress: Progress
    skipped: list[Skipped] = field(default_factory=list)

    def each(
        self, job: Callable[[Picture], T], paths: Sequence[str], stage: str, size: int = PICTURE_SIZE
    ) -> Iterator[tuple[str, bytes, T]]:
        """The path, the digest and the job's result for each picture. Unreadable ones are noted in `skipped`."""
        outcomes = self.workers.map(partial(_read, job, size), paths)
        for path, outcome in tracked(outcomes, len(paths), stage, self.progress):
            if not isinstance(outcome, PictureError):
                yield path, *outcome
            elif not is_bystander(outcome):
                self.skip(path, outcome.reason)

    def skip(self, path: str, reason: str) -> None:
        self.skipped.append(Skipped(path, reason))

    def require_enough(self, count: int, what: str, paths: Sequence[str]) -> None:
        """Refuse a class that is too small, and say why any of its `paths` did not count."""
        if count >= FOLDS:
            return
        among = set(paths)
        first = next((skipped for skipped in self.skipped if skipped.path in among), None)
        cause = f" ({first.path} was skipped: {first.reason})" if first else ""
        has = f"no {'usable ' * bool(first)}pictures" if count == 0 else f"too few pictures, only {count}"
        raise CbirError(f"{what} has {has}{cause}: give at least {FOLDS}, and 20 or more for a good model")


def at_most(count: int, items: Sequence[T]) -> list[T]:
    """A seeded sample, in the items' order."""
    return [items[i] for i in np.sort(np.random.default_rng(0).permutation(len(items))[:count])]


def _read(job: Callable[[Picture], T], size: int, path: str) -> tuple[bytes, T]:
    result = job(load_picture(path, size))
    return file_digest(path), result
