import math

import numpy as np
import pytest

from cbir.describe.query import QueryFeatures
from cbir.search.fusion import cosines, global_similarity
from cbir.search.lookup import budgeted_search
from cbir.search.votes import cast_votes
from cbir.store.snapshot import Snapshot
from tests.support.records import WORDS, bits, record


def votes(query, *pictures, idf=1.0):
    """Without the division by the root of the feature counts, of which the stored one is taken to be 16."""
    snapshot, features = Snapshot.of(pictures, WORDS), QueryFeatures.of(query.features)
    matches = cast_votes(budgeted_search(features, snapshot), features, np.full(WORDS, idf), snapshot.feature_counts)
    return (matches.votes * math.sqrt(16 * len(features))).tolist()


@pytest.mark.parametrize(("distance", "weight"), [(0, 1), (16, 1 / math.e), (26, math.exp(-((26 / 16) ** 2))), (27, 0)])
def test_a_match_weighs_by_its_distance_and_its_words_rarity(distance, weight):
    assert votes(record([7]), record([7], bits(distance)), idf=3) == pytest.approx([1.25 * 3 * weight])


@pytest.mark.parametrize(("distance", "is_found"), [(23, True), (24, False)])
def test_the_radius_is_smaller_among_pictures_with_many_features(distance, is_found):
    assert (votes(record([7]), record([7] + [9] * 300, bits(distance)))[0] > 0) == is_found


def test_only_matches_of_one_rotation_and_scale_count_in_full():
    words = [1, 2, 3, 4]
    alike, turned = record(words, angle=1.0, scale=8.0), record(words, angle=[0, 0, 0, math.pi])
    zoomed = record(words, scale=[2.0, 2.0, 32.0, 32.0])
    assert [votes(record(words), picture)[0] for picture in (alike, turned, zoomed)] == pytest.approx([5, 4, 3])


def test_bursts_within_and_across_pictures_are_damped():
    assert votes(record([7]), record([7] * 4)) == pytest.approx([1.25])
    assert votes(record([7]), *[record([7])] * 4) == pytest.approx([1.25 / 2] * 4)


def test_cosines_of_rows_that_lie_apart():
    rows = np.array([[9, 30, 40, 9], [9, -40, 30, 9], [9, 0, 0, 9]], np.int8)[:, 1:3]
    assert cosines(np.array([60, 80], np.int8), rows) == pytest.approx([1, 0, 0], abs=1e-6)


def test_global_similarity_is_1_for_the_same_and_falls_steeply():
    snapshot = Snapshot.of([record([], colour=colour) for colour in ((100, 0), (80, 60), (0, 100))], WORDS)
    similarity = global_similarity({"colour": np.array([50, 0], np.int8)}, snapshot)
    assert similarity == pytest.approx([1, (0.82 / 1.02) ** 5, (0.02 / 1.02) ** 5], rel=1e-4)
