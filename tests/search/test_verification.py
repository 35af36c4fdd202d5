import math

import numpy as np
import pytest

from cbir.describe.query import QueryFeatures
from cbir.search.lookup import budgeted_search
from cbir.search.verification import verify
from cbir.search.votes import cast_votes
from cbir.store.snapshot import Snapshot
from tests.support.records import SIZE, WORDS, bits, record

GRID = np.array([(x, y) for x in range(120, 521, 80) for y in range(90, 411, 80)], float)
NUMBERS = np.arange(len(GRID))


def fit_of(query, picture):
    snapshot, features = Snapshot.of([picture], WORDS), QueryFeatures.of(query.features)
    matches = cast_votes(budgeted_search(features, snapshot), features, np.ones(WORDS), snapshot.feature_counts)
    return verify(matches, np.array([0]), features.geometry, SIZE, snapshot).get(0)


def test_a_known_similarity_is_found_among_outliers():
    def mapped(points):  # halved, and turned by a quarter
        return points[:, ::-1] * (-0.5, 0.5) + (400, 100)

    there = mapped(GRID)
    there[::3] = there[::3][::-1] + 60
    fit = fit_of(record(NUMBERS, xy=GRID, scale=8.0), record(NUMBERS, xy=there, scale=4.0, angle=math.pi / 2))
    assert (fit.verified, fit.inliers, fit.support, fit.is_mirrored) == (True, 20, 80, False)
    assert fit.corners() * SIZE == pytest.approx(mapped(np.array([(0, 0), (640, 0), (640, 480), (0, 480)])), abs=1)


@pytest.mark.parametrize(
    ("count", "distance", "stored", "verified"),
    [
        (5, 10, 512, True),
        (4, 0, 512, False),
        (8, 18, 512, False),
        (9, 18, 512, True),
        (4, 0, 16, True),
        (4, 18, 16, False),
        (3, 0, 16, False),
    ],
)
def test_weaker_matches_have_to_be_more_and_so_do_those_among_more_features(count, distance, stored, verified):
    words = np.concatenate([NUMBERS[:count], np.full(stored - count, 999)])
    picture = record(words, bits(distance), np.resize(GRID, (stored, 2)))
    assert fit_of(record(NUMBERS[:count], xy=GRID[:count]), picture).verified == verified


@pytest.mark.parametrize("change", [{"angle": 2.0}, {"scale": 12.0}])
def test_positions_that_agree_are_not_enough(change):
    fit = fit_of(record(NUMBERS, xy=GRID), record(NUMBERS, xy=GRID, **change))
    assert fit is None or not fit.verified


def test_one_spot_counts_once():
    assert fit_of(record(NUMBERS), record(NUMBERS)).inliers == 1


def test_a_shared_phrase_does_not_verify_among_recurring_letters():
    random = np.random.default_rng(0)

    def page(letters):
        words = np.concatenate([NUMBERS[:8], 100 + np.arange(letters) % 60])
        return record(words, xy=np.concatenate([GRID[:8], random.uniform(0, SIZE, (letters, 2))]))

    assert fit_of(page(0), page(0)).verified
    among_letters = fit_of(page(240), page(240))
    assert (among_letters.support > 30, among_letters.verified) == (True, False)


def test_coverage_is_the_share_of_the_query_near_inliers():
    left = GRID[:, 0] < 320
    fit = fit_of(record(NUMBERS, xy=GRID), record(NUMBERS[left], xy=GRID[left]))
    assert fit.coverage == pytest.approx(0.5)
