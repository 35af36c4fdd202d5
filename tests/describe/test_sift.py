import cv2
import numpy as np
import pytest

from cbir.describe.features import sift
from tests.support import needs_shared_data, painting
from tests.support.matching import PAIRS, share_of_opencv


def described(pixels):
    found = sift.detect(np.ascontiguousarray(pixels), 0)
    return found.xy, *found.describe(np.arange(len(found)))


def counterparts(expected, found):
    """The rows of the expected positions that have a keypoint, and the rows of those keypoints."""
    gaps = np.linalg.norm(expected[:, None] - found, axis=2)
    rows = np.flatnonzero(gaps.min(axis=1) < 0.1)
    assert len(rows) > 0.8 * len(expected)
    return rows, gaps.argmin(axis=1)[rows]


@pytest.fixture(scope="module")
def pixels():
    return np.asarray(painting(1, (321, 257)))  # 2ⁿ + 1, so that every octave is symmetric


@pytest.mark.parametrize("sigma", [2.5, 4, 9])
def test_a_blob_is_found_at_its_place_and_scale(sigma):
    y, x = np.mgrid[:120, :160] + 0.5
    blob = 200 * np.exp(-((x - 70.3) ** 2 + (y - 50.8) ** 2) / (2 * sigma**2))
    found = sift.detect(cv2.cvtColor(blob.round().astype(np.uint8), cv2.COLOR_GRAY2RGB), 0)
    best = found.strength.argmax()
    assert found.xy[best] == pytest.approx((70.3, 50.8), abs=0.3)
    assert found.scale[best] == pytest.approx(0.89 * sigma, rel=0.1)  # a difference is named by its lower σ


def test_descriptors_have_unit_length(pixels):
    assert np.linalg.norm(described(pixels)[1], axis=1) == pytest.approx(1, abs=1e-4)


def test_a_quarter_turn_changes_only_the_angles(pixels):
    (xy, descriptors, angles), (turned_xy, turned, turned_angles) = described(pixels), described(np.rot90(pixels))
    ours, theirs = counterparts(np.column_stack([xy[:, 1], 321 - xy[:, 0]]), turned_xy)
    assert np.median(np.linalg.norm(descriptors[ours] - turned[theirs], axis=1)) < 0.02
    assert np.median((angles[ours] - turned_angles[theirs]) % (2 * np.pi)) == pytest.approx(np.pi / 2, abs=0.01)


def test_a_mirrored_descriptor_is_a_permutation(pixels):
    (xy, descriptors, _), (flipped_xy, flipped, _) = described(pixels), described(pixels[:, ::-1])
    ours, theirs = counterparts(xy * (-1, 1) + (321, 0), flipped_xy)
    assert np.median(np.linalg.norm(sift.mirror(descriptors)[ours] - flipped[theirs], axis=1)) < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (100, 100)])
def test_a_flat_picture_has_no_keypoints(shape):
    xy, descriptors, _ = described(np.full((*shape, 3), 90, np.uint8))
    assert xy.shape == (0, 2)
    assert descriptors.shape == (0, 128)


@needs_shared_data
@pytest.mark.parametrize(("sequence", "second"), PAIRS)
def test_it_matches_nearly_as_well_as_opencv(sequence, second):
    assert share_of_opencv("sift", sequence, second) >= 0.9
