import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from cbir.classify.objects import train_voter
from cbir.classify.regions import best_box, within
from cbir.classify.svm import Kernel, Svm, fit_svm
from cbir.classify.validation import Confusion, area_under_curve, held_out_folds
from cbir.core.arrays import pack_arrays, unpack_arrays
from cbir.core.geometry import pack_geometry


def shells(count, seed):
    """Three overlapping classes that no plane can part."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 3
    points = random.normal(size=(count, 6))
    points *= ((1 + labels + random.normal(0, 0.3, count)) / np.linalg.norm(points, axis=1))[:, None]
    return points.astype(np.float32), labels


def test_the_kernel_is_gaussian_and_its_basis_makes_it_a_dot_product():
    points, _ = shells(60, 0)
    kernel = Kernel.around(points, points, 2.0)
    assert kernel.gamma == pytest.approx(2 / points.var(axis=0).sum())
    assert kernel(points) == pytest.approx(rbf_kernel(points, kernel.landmarks, gamma=kernel.gamma), abs=1e-5)
    embedded = kernel(kernel.landmarks) @ kernel.nystroem()
    assert embedded @ embedded.T == pytest.approx(kernel(kernel.landmarks), abs=2e-3)


def test_several_classes_are_told_apart_as_libsvm_does_and_survive_storage():
    (points, labels), (new, truth) = shells(600, 0), shells(1500, 1)
    kernel = Kernel.around(points[:200], points, 1.0)
    svm = fit_svm(kernel, kernel.nystroem(), kernel(points), labels, 1.0)
    assert (svm.margins(new).argmax(axis=1) == truth).mean() > SVC().fit(points, labels).score(new, truth) - 0.03
    stored = Svm.from_arrays(unpack_arrays(pack_arrays(svm.to_arrays("a"))), "a")
    assert np.array_equal(stored.margins(new), svm.margins(new))
    assert stored.margins(new[:0]).shape == (0, 3)


def test_the_voter_ranks_features_as_libsvm_does():
    (points, labels), (new, truth) = shells(900, 0), shells(1500, 1)
    ours = train_voter(points, labels == 1).margins(new)[:, 1]
    theirs = SVC().fit(points, labels == 1).decision_function(new)
    assert roc_auc_score(truth == 1, ours) > roc_auc_score(truth == 1, theirs) - 0.01


@given(st.lists(st.integers(0, 5), min_size=1), st.lists(st.integers(0, 5), min_size=1))
def test_auc_agrees_with_scikit_learn(positives, negatives):
    expected = roc_auc_score([1] * len(positives) + [0] * len(negatives), positives + negatives)
    assert area_under_curve(np.array(positives), np.array(negatives)) == pytest.approx(expected)


@given(st.lists(st.integers(4, 12), min_size=2, max_size=5))
def test_folds_hold_out_each_picture_once_and_leave_every_class_to_learn_from(sizes):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    folds = held_out_folds(labels)
    assert (np.sum(folds, axis=0) == 1).all()
    assert all(np.bincount(labels[~held], minlength=len(sizes)).min() >= 3 for held in folds)


def test_confusion_has_a_row_for_each_true_label():
    truth, predicted = np.array([0, 0, 0, 1, 2]), np.array([0, 1, 1, 1, 0])
    assert Confusion.of("abc", truth, predicted) == Confusion(
        list("abc"), confusion_matrix(truth, predicted).tolist(), 0.4
    )


def test_the_best_box_holds_the_votes_for_the_object():
    random = np.random.default_rng(0)
    xy = random.uniform(0, 1000, (3000, 2))
    places, truth = pack_geometry(xy, np.ones(3000), np.zeros(3000), 1000, 1000), np.array([0.5, 0.125, 0.875, 0.5])
    votes = np.where(within(places, truth), 1, -1) + random.normal(size=3000)
    assert best_box(places, votes) == pytest.approx(truth)
    assert best_box(places, -np.abs(votes)) is None
    assert best_box(places[:0], votes[:0]) is None
