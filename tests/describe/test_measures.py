"""The contextual paper's equations against slow, literal transcriptions, and the samplers' properties."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import mutual_info_score

from cbir.core.settings import Settings
from cbir.describe.features import Detection
from cbir.describe.saliency import MEASURES, Candidates, Measure, salience
from cbir.describe.saliency.baselines import harris_map, mutual_information
from cbir.describe.saliency.words import assign_words, train_codebook
from cbir.describe.selection import select, survives

WIDTH, HEIGHT = 90, 60
PLACES = {"contextual": 1, "contextual-location": 9}


def candidates_at(xy, descriptors, statistics):
    ones = np.ones(len(xy), np.float32)
    found = Detection(np.float32(xy), ones, ones, lambda rows: (np.float32(descriptors[rows]), ones[rows]))
    return Candidates(np.zeros((HEIGHT, WIDTH, 3), np.uint8), found, statistics)


def small_case(measure, soft_width=0.0, seed=0, patches=12, words=5, pictures=21):
    """A picture, and which of the sample's pictures have which words at which places."""
    random = np.random.default_rng(seed)
    seen = random.random((pictures, words, PLACES[measure])) < 0.4
    seen[:, -1, -1] = False  # an event that the sample never had
    statistics = {
        "codebook": random.uniform(0, 100, (words, 3)).astype(np.float16),
        "soft_width": np.array(soft_width),
        **MEASURES[measure].learning.summarise(seen.reshape(pictures, -1), []),
    }
    xy, descriptors = random.uniform(0, (WIDTH, HEIGHT), (patches, 2)), random.uniform(0, 100, (patches, 3))
    return candidates_at(xy, descriptors, statistics), seen


def alpha(candidates):
    width, codebook = candidates.statistics["soft_width"], candidates.statistics["codebook"].astype(float)
    squared = np.array([[((y - w) ** 2).sum() for w in codebook] for y in candidates.descriptors])
    normal = np.exp(-squared / (2 * width**2)) if width else squared == squared.min(axis=1, keepdims=True)
    return normal / normal.sum(axis=1, keepdims=True)


def beta(candidates):
    means = [(WIDTH * (column + 0.5) / 3, HEIGHT * (row + 0.5) / 3) for row in range(3) for column in range(3)]
    deviation = np.array([WIDTH / 3, HEIGHT / 3]) / 2
    normal = np.array(
        [[np.exp(-(((xy - mean) / deviation) ** 2).sum() / 2) for mean in means] for xy in candidates.keypoints.xy]
    )
    return normal / normal.sum(axis=1, keepdims=True)


def conditional(seen, b, v, a, u):
    """p(word b at place v | word a at place u), by counting."""
    having = [picture for picture in seen if picture[a, u]]
    return sum(picture[b, v] for picture in having) / len(having) if having else 0


@pytest.mark.parametrize("soft_width", [0.0, 30.0])
def test_assignment(soft_width):
    candidates, _ = small_case("contextual", soft_width, patches=300)
    assignment = candidates.assignment
    assert assignment.spread(np.eye(5, dtype=np.float32)) == pytest.approx(alpha(candidates), abs=1e-5)
    assert np.array_equal(assignment.words, alpha(candidates).argmax(axis=1))
    assert assignment.histogram(np.array([4, 200])) == pytest.approx(alpha(candidates)[[4, 200]].sum(axis=0), abs=1e-5)


def test_a_patch_far_from_every_word_still_has_shares_that_sum_to_one():
    shares = assign_words(np.float32([[255, 255]]), np.float16([[0, 0], [1, 1]]), 0.5).shares
    assert shares[0] == pytest.approx([0, 1])


def test_searching_within_the_main_axes_changes_no_assignment():
    descriptors = np.random.default_rng(0).random((2500, 128), np.float32) * np.linspace(0.3, 0.02, 128, dtype="f4")
    learnt = train_codebook(descriptors)
    quick, whole = (assign_words(descriptors[:200], learnt["codebook"], 0.1, axes) for axes in (learnt["axes"], None))
    assert quick.shares == pytest.approx(whole.shares, abs=0.005)


@pytest.mark.parametrize("soft_width", [0.0, 30.0])
def test_occurrence_saliency_is_equations_1_to_4(soft_width):
    candidates, seen = small_case("contextual", soft_width)
    shares, patches, words = alpha(candidates), range(12), range(5)

    def patch_given_word(j, a):  # equation 2
        return sum(shares[j, b] * conditional(seen, b, 0, a, 0) for b in words)

    first = [sum(shares[i, a] * patch_given_word(j, a) for j in patches for a in words) / 12 for i in patches]
    delta = [sum(shares[j, b] * conditional(seen, b, 0, a, 0) for j in patches for b in words) / 12 for a in words]
    fourth = [sum(shares[i, a] * delta[a] for a in words) for i in patches]  # equation 3, with δ named
    assert np.ptp(first) > 0.05
    for expected in (first, fourth):
        assert MEASURES["contextual"].score(candidates) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("soft_width", [0.0, 30.0])
def test_location_saliency_is_equations_5_to_7(soft_width):
    candidates, seen = small_case("contextual-location", soft_width, patches=6, words=3)
    shares, places, patches, events = alpha(candidates), beta(candidates), range(6), list(np.ndindex(3, 9))
    table = {(b, v, a, u): conditional(seen, b, v, a, u) for (b, v), (a, u) in itertools.product(events, events)}

    def patch_given(j, a, u):  # equation 6
        return sum(shares[j, b] * places[j, v] * table[b, v, a, u] for b, v in events)

    fifth = [
        sum(shares[i, a] * places[i, u] * patch_given(j, a, u) for j in patches for a, u in events) / 6 for i in patches
    ]
    psi = {(a, u): sum(patch_given(j, a, u) for j in patches) / 6 for a, u in events}
    seventh = [sum(shares[i, a] * places[i, u] * psi[a, u] for a, u in events) for i in patches]
    assert np.ptp(fifth) > 0.01
    for expected in (fifth, seventh):
        assert MEASURES["contextual-location"].score(candidates) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("measure", PLACES)
@pytest.mark.parametrize("seed", range(6))
def test_each_sequential_pick_maximises_equation_8(measure, seed):
    candidates, seen = small_case(measure, seed=seed, patches=40, words=14, pictures=12)
    places = beta(candidates).argmax(axis=1) if PLACES[measure] > 1 else [0] * 40
    events = list(zip(alpha(candidates).argmax(axis=1), places, strict=True))
    chance = np.array([[conditional(seen, *j, *i) for j in events] for i in events])  # p(x_j | x_i)
    settings = Settings(saliency=measure, sampling="sequential", max_features=0)
    order = list(select(candidates, salience(candidates, MEASURES[measure]), settings)[0])
    assert sorted(order) == list(range(40))
    for step, pick in enumerate(order):
        scores = [np.mean([max(chance[k, j] for k in (i, *order[:step])) for j in range(40)]) for i in range(40)]
        assert scores[pick] == pytest.approx(max(scores), abs=1e-6)


def test_mutual_information_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.choice(["coast", "forest", "street"], 40, p=[0.6, 0.3, 0.1]).tolist()
    seen = np.column_stack(
        [random.random((40, 6)) < 0.4, np.zeros(40, bool), np.ones(40, bool), np.equal(labels, "coast")]
    )
    expected = [mutual_info_score(labels, column) / np.log(2) for column in seen.T]
    assert mutual_information(seen, labels) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("soft_width", [0.0, 30.0])
def test_discriminative_saliency_weighs_each_words_information(soft_width):
    candidates, _ = small_case("contextual", soft_width)
    information = np.float32([0.1, 0.9, 0, 0.4, 0.3])
    candidates = replace(candidates, statistics={**candidates.statistics, "information": information})
    assert MEASURES["discriminative"].score(candidates) == pytest.approx(alpha(candidates) @ information, abs=1e-5)


def test_harris_marks_corners_and_not_edges():
    pixels = np.zeros((256, 256, 3), np.uint8)
    pixels[64:192, 64:192] = 255
    heat = harris_map(pixels)
    assert heat[64, 64] > 0.8 * heat.max()
    assert heat[64, 128] == heat[128, 128] == 0


def test_saliency_is_scaled_within_the_picture_and_full_where_all_are_alike():
    candidates = candidates_at([(0, 30), (45, 30), (90, 30)], np.zeros((3, 1)), {})
    assert salience(candidates, Measure(lambda _: np.array([-4, -2, 6]))).tolist() == [0, 51, 255]
    assert salience(candidates, Measure(lambda _: np.array([[0, 1, 5]]))).tolist() == [0, 51, 255]
    assert salience(candidates, Measure(lambda _: np.float32([1, 1 + 1e-7, 1]))).tolist() == [255] * 3
    assert salience(candidates, MEASURES["uniform"]).tolist() == [255] * 3


def test_a_map_can_be_read_at_more_points_than_opencv_takes_at_once():
    candidates = candidates_at(np.full((40_000, 2), 80), np.zeros((40_000, 1)), {})
    assert (salience(candidates, Measure(lambda _: np.array([[0, 1]]))) == 255).sum() == 40_000


@pytest.mark.parametrize(("floor", "expected"), [(0.0, [0, 1 / 6, 5 / 6]), (0.1, [1 / 15, 3 / 15, 11 / 15])])
def test_weighted_sampling_draws_in_proportion_to_saliency_and_floor(floor, expected):
    candidates, saliency = candidates_at(np.zeros((3, 2)), np.zeros((3, 1)), {}), np.uint8([0, 51, 255])
    seeded = (Settings(sampling="weighted", seed=seed, weight_floor=floor) for seed in range(3000))
    firsts = [select(candidates, saliency, settings)[0][0] for settings in seeded]
    assert np.bincount(firsts, minlength=3) / 3000 == pytest.approx(expected, abs=0.025)


def test_sorted_sampling_takes_the_most_salient_first():
    candidates = candidates_at(np.zeros((4, 2)), np.zeros((4, 1)), {})
    assert select(candidates, np.uint8([7, 255, 0, 8]), Settings(sampling="sorted"))[0].tolist() == [1, 3, 0, 2]


LIMITS = st.tuples(st.floats(0, 1), st.integers(0, 70), st.integers(0, 70))


@pytest.mark.parametrize("sampling", ["weighted", "sorted", "sequential"])
@given(st.sampled_from(list(PLACES)), st.integers(0, 1000), LIMITS, LIMITS)
def test_a_stricter_selection_is_a_subset_and_pruning_gives_it(sampling, measure, seed, one, other):
    candidates, _ = small_case(measure, seed=seed, patches=60, words=30)
    saliency, base = salience(candidates, MEASURES[measure]), Settings(saliency=measure, sampling=sampling, seed=seed)
    thresholds, floors = sorted([one[0], other[0]]), sorted([one[2], other[2]])
    caps = sorted([one[1], other[1]], key=lambda cap: cap or np.inf)
    loose = replace(base, threshold=thresholds[0], max_features=caps[1], min_features=floors[1])
    strict = replace(base, threshold=thresholds[1], max_features=caps[0], min_features=floors[0])
    assert strict.keeps_subset_of(loose)
    (many, ranks), (few, _) = select(candidates, saliency, loose), select(candidates, saliency, strict)
    assert set(few) <= set(many)
    assert np.array_equal(many[survives(ranks, saliency[many], strict)], few)
