"""Accuracy and time against the share of patches that a model computes: the salient ones, and two baselines.

The model ranks alone here, as local features would hide the differences.
"""

import time
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cbir.core.errors import CbirError, UsageError
from cbir.core.interface import command, option
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.neural import find_model
from cbir.describe.neural.base import Model
from cbir.describe.neural.encoder import encoder_of
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.media.images import load_picture
from cbir.store.folder import Store
from cbir.tuning.labels import Found, GroundTruth, shuffled
from cbir.tuning.metrics import Accuracy
from cbir.tuning.neighbours import agreement
from cbir.tuning.study import QUERIES, Evidence, labelled_sample, stored_recipe
from cbir.workers.batch import BatchReader

SHARES = (0.25, 0.5, 0.75, 1.0)
SELECTIONS = ("salient", "random", "smaller")

_MOST_SHARES = 20
_ALL_PATCHES = (1.0, "salient")


@dataclass(frozen=True)
class PatchTrial:
    patches: float
    selection: str
    """One of SELECTIONS."""
    accuracy: Accuracy
    model_ms: float
    """The model's CPU time for a picture."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "patches": self.patches,
            "selection": self.selection,
            **self.accuracy.to_dict(),
            "model_ms": round(self.model_ms, 2),
        }


@dataclass(frozen=True)
class PatchSweep:
    rows: list[PatchTrial]
    """Each share with each selection."""
    images: int
    """How many pictures were searched."""
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return {"rows": [row.to_dict() for row in self.rows], "images": self.images, "notes": self.notes}


def sweep_patches(store: Store, shares: Sequence[float], evidence: Evidence, reader: BatchReader) -> PatchSweep:
    settings = stored_recipe(store).settings
    model, shares = find_model(settings.model), sorted({replace(settings, patches=s).patches for s in shares or SHARES})
    if not (model and model.architecture.drops_patches):
        raise UsageError(f"only DINOv2 can leave patches out: add it with {command('cbir index --model dinov2-small')}")
    if evidence.model or len(shares) > _MOST_SHARES:
        raise UsageError(f"{option('patches')} takes at most {_MOST_SHARES} shares, and no {option('object')}")
    labels, sample = labelled_sample([entry.path for entry in store.catalogue.files()], evidence)
    rows = [(share, selection) for share in shares for selection in SELECTIONS]
    # With every patch there is nothing to select. That is also the reference where there are no labels.
    variants = list(dict.fromkeys([_ALL_PATCHES, *(row for row in rows if row[0] < 1)]))
    encoder_of(model).session()
    job = partial(_embeddings, model, variants)
    made = dict(reader.results(job, sample, "Embedding"))
    if len(made) < 2:
        raise CbirError("a sweep reads two or more of the pictures, and they are offline: connect their drive")
    paths, truth = list(made), labels and GroundTruth(list(made), labels, evidence.queries or QUERIES)
    asked = truth.queries if truth else sorted(paths, key=shuffled)[: evidence.queries or QUERIES]
    made |= reader.results(job, [path for path in asked if path not in made], "Embedding queries")
    asked = [path for path in asked if path in made]
    stored, queries = (np.stack([made[path][0] for path in some], axis=1) for some in (paths, asked))
    times = 1000 * np.mean([made[path][1] for path in paths], axis=0)

    def trial(row: tuple[float, str]) -> PatchTrial:
        number = variants.index(row) if row in variants else 0
        cosines = queries[number] @ stored[number].T
        if truth:
            ranked = zip(asked, np.argsort(-cosines, axis=1)[:, : truth.top], strict=True)
            accuracy = truth.score([Found(path, slots, np.zeros(len(slots), bool)) for path, slots in ranked]).accuracy
        else:
            kept = agreement(cosines, queries[0] @ stored[0].T, list(map(paths.index, asked)))
            accuracy = Accuracy.mean_of("neighbours kept", kept)
        return PatchTrial(*row, accuracy, float(times[number]))

    source = truth.description if truth else "how well the nearest neighbours that all patches give are kept"
    note = f"Accuracy is {source}, by the model alone; ± is one standard error."
    return PatchSweep(
        list(map(trial, rows)), len(paths), [note, f"The index has {option('patches', settings.patches)}."]
    )


def _embeddings(model: Model, variants: Sequence[tuple[float, str]], path: str) -> tuple[np.ndarray, list[float]]:
    """Variants × dimensions, and the CPU seconds that each took."""
    encoder, pixels = encoder_of(model), load_picture(path).pixels
    saliency, architecture = gbvs_map(pixels), model.architecture
    noise = np.random.default_rng(zlib.crc32(pixels[::16, ::16].tobytes())).random(saliency.shape, np.float32)
    vectors, times = [], []
    for share, selection in variants:
        started = time.process_time()
        inputs = architecture.smaller if architecture.smaller and selection == "smaller" else architecture.inputs
        vectors.append(encoder.run(inputs(pixels, noise if selection == "random" else saliency, share, encoder.config)))
        times.append(time.process_time() - started)
    return unit_length(np.array(vectors)), times
