"""The chance that a result shows the object or place that the query is of: a logistic model of the evidence.

`scripts/training/confidence.py` fits it, for each extractor, to queries of which half have an answer in the index.
"""

import functools
import math
from collections.abc import Sequence
from importlib import resources

import numpy as np

from cbir.core.arrays import unpack_arrays
from cbir.describe.recipe import Recipe
from cbir.search.scores import Fits
from cbir.store.snapshot import Snapshot

_LEAST_SIMILARITY = 1e-6
_LEAST_COVERAGE, _LEAST_LEAD = 0.05, 0.01
_MOST, _DECIMALS = 0.999, 3  # the calibration cannot vouch for more


def evidence(
    slots: Sequence[int], fits: Fits, votes: np.ndarray, similarity: np.ndarray, leads: np.ndarray, snapshot: Snapshot
) -> list[list[float]]:
    """The cues of each of these slots.

    `votes`, as multiples of chance, `similarity` and `leads` are those of every slot. Verified results have
    weights of their own, so a row is zero in the other kind's half.
    """
    rivals, rows = math.log(max(1, int(np.count_nonzero(snapshot.live)))), []
    for slot in slots:
        fit, alike = fits.get(slot), max(float(similarity[slot]), _LEAST_SIMILARITY)
        shared = [1, rivals, math.log1p(snapshot.feature_counts[slot]), math.log(alike)]
        support = fit.support / fit.needed if fit else 0
        if fit and fit.verified:
            # What lies off centre is more often something in the background than the subject of the photo.
            off_centre = math.dist(fit.query_points.mean(axis=0), (0.5, 0.5))
            own = [*shared, math.log(support), math.log(fit.coverage + _LEAST_COVERAGE), off_centre]
            rows.append(own + [0] * len(own))
        else:
            own = [*shared, min(support, 1), math.log(votes[slot]), math.log(max(leads[slot], _LEAST_LEAD))]
            rows.append([0] * len(own) + own)
    return rows


def confidences(cues: Sequence[Sequence[float]], recipe: Recipe) -> list[float]:
    """For results in ranked order. None is surer than one before it, so a least confidence keeps the first few."""
    weights = _shipped_weights(recipe.settings.features, recipe.extractor.dense)
    chances = 1 / (1 + np.exp(-np.reshape(cues, (-1, len(weights))) @ weights))
    return np.minimum.accumulate(chances).clip(max=_MOST).round(_DECIMALS).tolist()


def model_file(features: str) -> str:
    return f"{features.partition(':')[0]}-confidence.npz"


@functools.cache
def _shipped_weights(features: str, is_dense: bool) -> np.ndarray:
    """An extractor that has no calibration of its own takes that of its kind."""
    own, of_its_kind = (
        resources.files("cbir") / "data" / model_file(name) for name in (features, "dense-sift" if is_dense else "sift")
    )
    return unpack_arrays((own if own.is_file() else of_its_kind).read_bytes())["weights"]
