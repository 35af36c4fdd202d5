"""What an index holds, read without loading any numeric library but NumPy."""

from dataclasses import asdict, dataclass
from typing import Any

from cbir.core.settings import Effort, Settings
from cbir.core.types import Skipped
from cbir.media.scope import Scope
from cbir.store.folder import Store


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

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


def read_info(store: Store) -> Info:
    with store.reading() as catalogue:
        state, (images, features), skips = catalogue.state(), catalogue.totals(), catalogue.skips()
    skipped = [Skipped(skip.path, skip.reason) for skip in skips.values() if skip.reason]
    return Info(
        index=str(store.folder),
        images=images,
        features=features,
        bytes=store.size(),
        settings=Settings(**state["settings"]),
        effort=Effort(**state.get("effort", {})),
        budget=state.get("budget"),
        **Scope.from_state(state).to_state(),
        skipped=skipped,
        other_files=len(skips) - len(skipped),
    )


def check(store: Store) -> int:
    """Read the catalogue and every segment whole. Rebuilds the damaged segments, and returns their number."""
    with store.reading() as catalogue:
        catalogue.state()
        if faults := catalogue.faults():
            raise store.database.damaged(" ".join(faults[0].split()))
    damaged = store.postings.damaged(thorough=True)
    if damaged:
        with store.locked():
            store.postings.settle(thorough=True)
    return len(damaged)
