from dataclasses import replace

import cv2
import numpy as np
import pytest

import cbir
from cbir.describe.extraction import choose_features, extract, pruned
from cbir.describe.features import get_extractor
from cbir.describe.recipe import Recipe
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.media.images import load_picture
from cbir.tuning.distortions import second_shot
from tests.support import paint, painting, record_bytes


def found_again(pixels, settings):
    """The share of the kept keypoints that simulated second photos detect at the same place and scale."""
    chosen, shares = choose_features(pixels, settings), []
    kept = chosen.candidates.keypoints
    for seed in range(4):
        shot = second_shot(pixels, np.random.default_rng(seed))
        seen = get_extractor(settings.features).detect(shot.pixels, 640)
        expected = cv2.perspectiveTransform(kept.xy[chosen.rows][None], shot.homography)[0]
        scales = kept.scale[chosen.rows] * np.sqrt(abs(np.linalg.det(shot.homography)))
        is_near = np.linalg.norm(expected[:, None] - seen.xy, axis=2) < seen.scale / 2
        shares.append((is_near & (abs(np.log(scales[:, None] / seen.scale)) < 0.3)).any(axis=1).mean())
    return np.mean(shares)


@pytest.mark.parametrize("features", ["sift", "surf"])
def test_learnt_keypoints_are_found_again_more_often_than_random_ones(photos, features):
    pictures = [load_picture(photos / name).pixels for name in ("coffee.png", "chelsea.png")]
    learnt, weighted = (
        np.mean([found_again(pixels, cbir.Settings(features, sampling=name, max_features=64)) for pixels in pictures])
        for name in ("learnt", "weighted")
    )
    assert learnt > 1.3 * weighted


def test_the_first_features_are_spread_over_the_picture():
    pixels = np.array(painting(3, (640, 480)))
    pixels[:, 320:] = pixels[:, 320:] // 2 + 64
    chosen = choose_features(pixels, cbir.Settings(max_features=64))
    cells = (chosen.candidates.keypoints.xy[chosen.rows] / (640, 480) * 3).astype(int)
    assert len(np.unique(cells, axis=0)) >= 8


def test_the_saliency_measure_still_favours_features_and_sets_the_threshold():
    pixels = np.asarray(painting(4, (640, 480)))
    steered, free = (choose_features(pixels, cbir.Settings(max_features=64, weight_floor=floor)) for floor in (0, 1))
    assert steered.saliency[steered.rows].mean() > free.saliency[free.rows].mean()
    strict = choose_features(pixels, cbir.Settings(threshold=0.6, min_features=0))
    assert strict.saliency[strict.rows].min() >= 0.6 * 255


@pytest.mark.parametrize("stricter", [{"max_features": 40}, {"threshold": 0.55}, {"threshold": 0.35, "compact": True}])
def test_a_stricter_setting_keeps_a_subset(stricter):
    picture, loose = load_picture(painting(5)), Recipe(cbir.Settings(), shipped_vocabulary("sift"))
    settings = replace(loose.settings, **stricter)
    fresh = extract(picture, replace(loose, settings=settings))
    assert record_bytes(pruned(extract(picture, loose), settings)) == record_bytes(fresh)


def test_a_dark_picture_keeps_its_keypoints():
    pixels = np.asarray(painting(6, (640, 480)))
    bright, dark = (len(get_extractor("sift").detect(shown, 640)) for shown in (pixels, pixels // 8))
    assert dark > 0.7 * bright


@pytest.mark.parametrize(("features", "sampling"), [("sift", "learnt"), ("surf", "learnt"), ("color:16", "weighted")])
def test_the_default_suits_the_features(features, sampling):
    assert cbir.Settings(features).sampling == replace(cbir.Settings(), features=features).sampling == sampling


def test_an_index_keeps_its_sampler_unless_another_is_named(cli, tmp_path):
    paint(tmp_path / "photos", range(2))
    cli("index", "photos", "--sampling", "weighted", "--max-features", "256")
    index = cbir.Index.create("index", cbir.Settings(max_features=256), exist_ok=True)
    index.add(rebuild=cbir.Settings(max_features=100))
    assert (cli("index", "--rebuild").status, index.settings.sampling) == (0, "weighted")
    with pytest.raises(cbir.UsageError, match="built with sampling='weighted'"):
        cbir.Index.create("index", cbir.Settings(max_features=100, sampling="learnt"), exist_ok=True)
    cli("index", "--rebuild", "--sampling", "learnt")
    assert index.settings == cbir.Settings(max_features=100)


def test_a_grid_is_refused_learnt_sampling_but_not_a_rebuild_of_a_learnt_index(cli, tmp_path):
    paint(tmp_path / "photos", range(2))
    assert "has no model" in cli("index", "photos", "--features", "color", "--sampling", "learnt").err
    cli("index", "photos")
    assert cli("show", "photos/0.jpg", "--features", "color").status == 0
    assert cli("index", "--rebuild", "--features", "color").status == 0
    assert cbir.Index.open().settings.sampling == "weighted"
