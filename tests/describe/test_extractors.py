"""SURF and the grid patches, against known values and literal transcriptions."""

from importlib import resources

import cv2
import numpy as np
import pytest

from cbir.core.errors import UsageError
from cbir.describe.features import EXTRACTORS, get_extractor, surf
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from tests.support import needs_shared_data, painting
from tests.support.matching import PAIRS, correct_matches, opencv_features, our_features

ASTRONAUT = load_picture(str(resources.files("skimage") / "data" / "astronaut.png")).pixels


def described(name, pixels):
    found = get_extractor(name).detect(np.ascontiguousarray(pixels), 0)
    return found, *found.describe(np.arange(len(found)))


@pytest.mark.parametrize("name", EXTRACTORS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 2), (17, 23), (213, 1920), (240, 320)])
def test_any_size_gives_finite_features_inside_the_picture(name, shape):
    extractor = get_extractor(name)
    found = extractor.detect(cv2.resize(np.asarray(painting(1)), shape[::-1]), 640)
    descriptors, angles = found.describe(np.arange(len(found)))
    assert descriptors.shape == (len(found), extractor.dimensions)
    assert descriptors.dtype == np.float32
    assert np.isfinite(descriptors).all() and np.isfinite(angles).all()
    assert ((found.xy >= 0) & (found.xy <= shape[::-1])).all() and (found.scale > 0).all()
    assert len(found) == 4096 if extractor.dense else len(found) > 100 or min(shape) < 200
    assert found.describe(np.empty(0, int))[0].shape == (0, extractor.dimensions)


@pytest.mark.parametrize("name", EXTRACTORS)
def test_a_descriptor_does_not_depend_on_the_others_asked_for(name):
    found, descriptors, _ = described(name, ASTRONAUT)
    rows = np.array([90, 3, 41])
    assert np.array_equal(found.describe(rows)[0], descriptors[rows])


@pytest.mark.parametrize(
    ("name", "digest"),
    [("surf", "367b6b78e8b49300"), ("color", "fc3e3b6126dca1f2"), ("dense-sift:64", "09d9c2ff6ae60dff")],
)
def test_shipped_vocabularies_are_frozen_and_fit(name, digest):
    vocabulary = shipped_vocabulary(name)
    assert (vocabulary.digest, len(vocabulary)) == (digest, 16384)
    descriptors = described(name, ASTRONAUT)[1]
    points, centres = (
        (descriptors - vocabulary.mean) @ vocabulary.projection,
        vocabulary.centres[vocabulary.encode(descriptors)[0][:, 0]],
    )
    assert ((points - centres) ** 2).sum() < 0.6 * (points**2).sum()


@pytest.mark.parametrize("lobe", [3, 5, 9])
def test_hessian_equals_the_box_filters_written_out(lobe):
    grey, side = np.random.default_rng(0).integers(0, 256, (40, 44), np.uint8), 3 * lobe
    dyy, margin = np.zeros((side, side)), (lobe + 1) // 2
    dyy[:, margin:-margin] = np.repeat([1, -2, 1], lobe)[:, None]
    signs = np.pad(np.repeat([-1, 0, 1], [lobe, 1, lobe]), lobe // 2)
    expected = np.zeros((20, 22))
    for row, column in np.ndindex(expected.shape):
        top, left = 2 * row - side // 2, 2 * column - side // 2
        if top >= 0 and left >= 0 and (window := grey[top : top + side, left : left + side]).shape == dyy.shape:
            xx, yy, xy = ((window * box).sum() / side**2 for box in (dyy.T, dyy, np.outer(signs, signs)))
            expected[row, column] = xx * yy - (0.9 * xy) ** 2
    actual = np.zeros(expected.shape, np.float32)
    surf._determinants(cv2.integral(grey), lobe, 2, np.empty((3, 45), np.int32), actual)
    assert np.abs(expected).max() > 1
    assert actual == pytest.approx(expected, abs=1e-3)


def test_surf_descriptor_equals_the_haar_sums_written_out():
    found, descriptors, angles = described("surf", ASTRONAUT)
    grey = cv2.cvtColor(ASTRONAUT, cv2.COLOR_RGB2GRAY).astype(float)
    for row in np.flatnonzero((np.abs(found.xy - 256).max(axis=1) < 100) & (found.scale < 8))[::40]:
        sigma, half = found.scale[row], round(found.scale[row])
        turn = np.array([[np.cos(angles[row]), -np.sin(angles[row])], [np.sin(angles[row]), np.cos(angles[row])]])
        cells = np.zeros((4, 4, 4))
        for i, j in np.ndindex(20, 20):
            offset = np.array([j, i]) - 9.5
            x, y = np.rint(found.xy[row] + turn @ offset * sigma).astype(int)
            box = grey[y - half : y + half, x - half : x + half]
            dx, dy = turn.T @ [box[:, half:].sum() - box[:, :half].sum(), box[half:].sum() - box[:half].sum()]
            across, down = (1 - np.abs(offset[:, None] - [-7.5, -2.5, 2.5, 7.5]) / 5).clip(0)
            weights = np.outer(down, across) * np.exp(-(offset @ offset) / 200)
            cells += weights[:, :, None] * [dx, dy, abs(dx), abs(dy)]
        assert descriptors[row] == pytest.approx(cells.ravel() / np.linalg.norm(cells), abs=0.005)


def test_surf_finds_a_blob_at_its_place_and_in_proportion_to_its_size():
    y, x = np.mgrid[:300, :300] + 0.5
    scales = []
    for sigma in (4, 12):
        blob = 255 * np.exp(-((x - 151.3) ** 2 + (y - 140.8) ** 2) / (2 * sigma**2))
        found = described("surf", np.dstack([blob.astype(np.uint8)] * 3))[0]
        assert found.xy[found.strength.argmax()] == pytest.approx([151.3, 140.8], abs=0.5)
        scales.append(found.scale[found.strength.argmax()])
    assert scales[1] / scales[0] == pytest.approx(3, rel=0.2)


def test_surf_finds_nothing_in_a_flat_picture():
    assert len(described("surf", np.full((200, 200, 3), 255, np.uint8))[0]) == 0


@pytest.mark.parametrize("degrees", [35, 90, 200])
def test_surf_follows_a_turned_and_shrunk_picture(degrees):
    warp = cv2.getRotationMatrix2D((256, 256), -degrees, 0.8)
    before, descriptors, angles = described("surf", ASTRONAUT)
    after, others, turned = described("surf", cv2.warpAffine(ASTRONAUT, warp, (512, 512)))
    nearest = (descriptors @ others.T).argmax(axis=1)
    right = np.linalg.norm(cv2.transform(before.xy[None] - 0.5, warp)[0] + 0.5 - after.xy[nearest], axis=1) < 3
    assert right.sum() > 300
    assert np.median(np.degrees(turned[nearest] - angles)[right] % 360) == pytest.approx(degrees, abs=3)
    assert np.median((after.scale[nearest] / before.scale)[right]) == pytest.approx(0.8, abs=0.06)


@needs_shared_data
def test_surf_matches_on_the_affine_pairs():
    ours, theirs = (
        sum(correct_matches(find, *pair) for pair in PAIRS) for find in (our_features("surf"), opencv_features)
    )
    assert ours >= 0.8 * theirs


def test_mirrored_surf_descriptors_are_those_of_the_mirrored_picture():
    pixels = ASTRONAUT[:, :497]  # a width at which every octave's samples fall on the same pixels
    (found, descriptors, _), (flipped, wanted, _) = described("surf", pixels), described("surf", pixels[:, ::-1])
    distances = np.linalg.norm(found.xy[:, None] - (flipped.xy * [-1, 1] + [497, 0]), axis=2)
    same = distances.min(axis=1) < 0.01
    assert same.mean() > 0.9
    assert np.median((surf.mirror(descriptors) * wanted[distances.argmin(axis=1)]).sum(axis=1)[same]) > 0.99


@pytest.mark.parametrize(("name", "side"), [("color", 64), ("color:8", 8)])
def test_colour_patches_are_cell_means_that_overlap_by_three_quarters(name, side):
    pixels = np.random.default_rng(0).integers(0, 256, (3 * (side + 3), 5 * (side + 3), 3), np.uint8)
    found, descriptors, _ = described(name, pixels)
    assert len(found) == side**2
    for row in (0, 1, side + 2, side**2 - 1):
        top, left = 3 * (row // side), 5 * (row % side)
        means = pixels[top : top + 12, left : left + 20].reshape(4, 3, 4, 5, 3).mean(axis=(1, 3))
        assert descriptors[row] == pytest.approx(means.ravel(), abs=0.51)
        assert found.xy[row] == pytest.approx([left + 10, top + 6])


@pytest.mark.parametrize("direction", range(8))
def test_dense_sift_sees_a_slope_in_its_true_direction_whatever_the_proportions(direction):
    y, x = np.mgrid[-30:30, -80:80]
    ramp = 128 + 1.4 * (x * np.cos(direction * np.pi / 4) + y * np.sin(direction * np.pi / 4))
    descriptor = described("dense-sift:8", np.dstack([np.rint(ramp).astype(np.uint8)] * 3))[1][27]
    energy = (descriptor.reshape(16, 8) ** 2).sum(axis=0)
    assert energy[direction] > 0.8 * energy.sum()


def test_dense_sift_puts_an_edge_in_the_cells_it_crosses_and_leaves_flat_patches_empty():
    pixels = np.zeros((268, 268, 3), np.uint8)
    pixels[:, 42:] = 255  # the middle of the eleventh column of cells
    descriptors = described("dense-sift", pixels)[1].reshape(64, 64, 4, 4, 8)
    for column in range(7, 11):
        assert descriptors[30, column].sum(axis=(0, 2)).argmax() == 10 - column
        assert np.linalg.norm(descriptors[30, column]) == pytest.approx(1, abs=0.05)
    assert not descriptors[:, 20:].any()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("orb", "choose from"), ("sift:8", "has no grid"), ("color:1", "from 2 to 128"), ("color:", "from 2 to 128")],
)
def test_wrong_names_are_refused(name, reason):
    with pytest.raises(UsageError, match=reason):
        get_extractor(name)
