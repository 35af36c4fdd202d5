"""Measure an index against the budget it was tuned to, on the machine that it is on."""

import os
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cbir.core.budget import Budget
from cbir.core.errors import CbirError
from cbir.core.interface import command
from cbir.core.scratch import scratch_folder
from cbir.core.types import PathName
from cbir.core.units import counted
from cbir.media.scan import list_files
from cbir.media.suffixes import PICTURE_SUFFIXES, suffix
from cbir.search.searcher import Request, Searcher
from cbir.store.folder import Store
from cbir.tuning.usage import measure_usage

_QUERIES = 24


@dataclass(frozen=True)
class BudgetCheck:
    budget: Budget
    bytes: int
    memory: int
    query_ms: float
    startup_ms: float
    queries: str
    """What was asked, in words."""

    @property
    def measured(self) -> dict[str, float]:
        return {"max_storage": self.bytes, "max_memory": self.memory, "max_query_ms": self.query_ms}

    @property
    def exceeded(self) -> list[str]:
        return [field for field, limit in self.budget.limits.items() if self.measured[field] > limit]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"ok": not self.exceeded, "exceeded": self.exceeded}


def check_budget(store: Store, pictures: Sequence[PathName] = (), budget: Budget | None = None) -> BudgetCheck:
    """It queries with the given pictures, else with indexed ones, else with generated ones of their size."""
    budget, entries = budget or store.catalogue.state().budget, store.catalogue.files()
    if budget is None:
        raise CbirError(
            f"this index has no budget: give it one with {command('cbir tune --apply')}, or name the limits to check"
        )
    searcher = Searcher(store)
    searcher.view()
    spread = entries[:: max(1, len(entries) // _QUERIES)][:_QUERIES]
    with scratch_folder() as scratch:
        if pictures:
            files = list_files(pictures)
            paths, kind = [path for path in files if suffix(path) in PICTURE_SUFFIXES][:_QUERIES] or files[:1], "given"
            if not paths:
                raise CbirError(f"no pictures in {pictures[0]}: name a picture, or a folder that holds some")
        elif not (paths := [entry.path for entry in spread if os.path.exists(entry.path)]):
            size = statistics.median_low(entry.size for entry in spread) if spread else (640, 480)
            paths, kind = [_generated(scratch, size, seed) for seed in range(_QUERIES // 3)], "generated"
        else:
            kind = "indexed"
        searcher.query(paths[0], Request())  # compiles, if this machine has not yet
        usage = measure_usage(store.folder, paths)
    queries = counted(len(paths), f"{kind} picture")
    return BudgetCheck(budget, store.size(), usage.memory, usage.query_ms, usage.startup_ms, queries)


def _generated(folder: Path, size: tuple[int, int], seed: int) -> str:
    """Blobs at several scales, which give about as many features as a detailed photo."""
    random = np.random.default_rng(seed)
    layers = (random.integers(0, 86, (side * 3 // 4, side, 3), np.uint8) for side in (12, 32, 64))
    pixels = sum(cv2.resize(layer, size, interpolation=cv2.INTER_CUBIC).clip(0, 85) for layer in layers)
    path = folder / f"{seed}.jpg"
    path.write_bytes(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes())
    return str(path)
