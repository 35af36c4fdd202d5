"""What an index holds, read without loading any numeric library but NumPy."""

from dataclasses import asdict, dataclass
from typing import Any

from cbir.core.settings import Effort, Settings
from cbir.core.types import Skipped
from cbir.store.folder import Store
from cbir.store.unfinished import wanted_settings


@dataclass(frozen=True)
class Info:
    index: str
    images: int
    features: int
    bytes: int
    """Of the whole index folder."""
    settings: Settings
    effort: Effort
    budget: dict[str, Any] | None
    roots: list[str]
    excludes: list[str]
    removed: list[str]
    skipped: list[Skipped]
    other_files: int
    items: int
    """Those of the pictures that a program stored under its own keys."""
    unfinished_model: str | None
    """A model that is not in use yet, as adding it was interrupted or is still going on."""

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def read_info(store: Store) -> Info:
    with store.database.reading():
        state, totals = store.catalogue.state(), store.catalogue.totals()
        skipped = [Skipped(skip.path, str(skip.reason)) for skip in store.files.unreadable()]
        skip_count = store.files.skip_count()
    return Info(
        index=str(store.folder),
        images=totals.pictures,
        features=totals.features,
        bytes=store.size(),
        settings=state.settings,
        effort=state.effort,
        budget=asdict(state.budget) if state.budget else None,
        roots=sorted(state.scope.roots),
        excludes=list(map(str, state.scope.exclusions)),
        removed=sorted(state.scope.removed),
        skipped=skipped,
        other_files=skip_count - len(skipped),
        items=totals.items,
        unfinished_model=wanted.model if (wanted := wanted_settings(store)) else None,
    )


def other_files(store: Store) -> list[str]:
    """The files that were passed over as being no pictures."""
    return sorted(skip.path for skip in store.files.skips().values() if not skip.reason)
