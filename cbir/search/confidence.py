"""The chance that a result shows the object or place that the query is of: a logistic model of the evidence.

`scripts/training/confidence.py` fits it, for each extractor, to queries of which half have an answer in the index.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import NamedTuple

import numpy as np

from cbir.core.arrays import unpack_arrays
from cbir.describe.recipe import Recipe
from cbir.search.candidates import Candidates
from cbir.search.scores import Fits
from cbir.search.votes import FEWEST_FEATURES, USUAL_FEATURES
from cbir.store.snapshot import Snapshot

_LEAST_SIMILARITY = 1e-6
_LEAST_COVERAGE = 0.05
_LEADS = 0.01, 1000  # a greater one says only that the rest of the collection is of another kind
_MOST, _DECIMALS = 0.999, 3  # the calibration cannot vouch for more
_MOST_IF_PLAIN = 0.5  # colour and texture alone cannot tell one clear sky from another


class Evidence(NamedTuple):
    cues: list[float]
    """Verified results have weights of their own, so the other kind's half is zero."""
    ceiling: float


def evidence(
    rows: Sequence[int], fits: Fits, candidates: Candidates, leads: np.ndarray, query_features: int, snapshot: Snapshot
) -> Iterator[Evidence]:
    """For each of these rows of the candidates. `leads` are those of every row."""
    votes, similarity, rivals = candidates.votes, candidates.similarity, math.log(max(1, snapshot.live_count))
    density = math.log(min(max(snapshot.mean_features, FEWEST_FEATURES), USUAL_FEATURES))
    for row in rows:
        shared = [1, rivals, density, math.log(max(similarity[row], _LEAST_SIMILARITY))]
        support = fit.support / fit.needed if (fit := fits.get(row)) else 0
        if fit and fit.verified:
            # What lies off centre is more often something in the background than the subject of the photo.
            off_centre = math.dist(fit.query_points.mean(axis=0), (0.5, 0.5))
            own = [*shared, math.log(support), math.log(fit.coverage + _LEAST_COVERAGE), off_centre]
            yield Evidence(own + [0] * len(own), _MOST)
        else:
            own = [*shared, min(support, 1), math.log(votes[row]), math.log(np.clip(leads[row], *_LEADS))]
            yield Evidence([0] * len(own) + own, _MOST_IF_PLAIN if query_features < FEWEST_FEATURES else _MOST)


def confidences(results: Sequence[Evidence], recipe: Recipe) -> list[float]:
    """For results in ranked order. None is surer than one before it, so a least confidence keeps the first few."""
    weights = _shipped_weights(recipe.settings.features, recipe.extractor.dense)
    odds = np.exp(np.reshape([result.cues for result in results], (-1, len(weights))) @ weights)
    chances = np.minimum(odds / (1 + odds), [result.ceiling for result in results])
    return np.minimum.accumulate(chances).round(_DECIMALS).tolist()


def model_file(features: str) -> str:
    return f"{features.partition(':')[0]}-confidence.npz"


@functools.cache
def _shipped_weights(features: str, is_dense: bool) -> np.ndarray:
    """An extractor that has no calibration of its own takes that of its kind."""
    own, of_its_kind = (
        resources.files("cbir") / "data" / model_file(name) for name in (features, "dense-sift" if is_dense else "sift")
    )
    return unpack_arrays((own if own.is_file() else of_its_kind).read_bytes())["weights"]
