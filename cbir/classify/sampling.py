"""How many training pictures are enough, and how too many are sampled."""

from collections.abc import Sequence

import numpy as np

from cbir.classify.validation import FOLDS
from cbir.core.errors import CbirError
from cbir.core.types import Skipped


def require_enough(count: int, what: str, paths: Sequence[str], skipped: Sequence[Skipped]) -> None:
    """Refuse a class that is too small, and say why any of its `paths` did not count."""
    if count >= FOLDS:
        return
    among = set(paths)
    first = next((file for file in skipped if file.path in among), None)
    cause = f" ({first.path} was skipped: {first.reason})" if first else ""
    none = "no usable pictures" if first else "no pictures"
    has = f"too few pictures, only {count}" if count else none
    raise CbirError(f"{what} has {has}{cause}: give at least {FOLDS}, and 20 or more for a good model")


def at_most[T](count: int, items: Sequence[T]) -> list[T]:
    """A seeded sample, in the items' order."""
    return [items[i] for i in np.sort(np.random.default_rng(0).permutation(len(items))[:count])]
