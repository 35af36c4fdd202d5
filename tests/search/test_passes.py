"""The quick first pass, the fuller second one, and the confidence of what they find."""

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.describe.features import EXTRACTORS
from cbir.media.images import load_picture
from cbir.search import ranking
from cbir.tuning.distortions import second_shot
from tests.support import names, paint, painting


@pytest.fixture
def passes(monkeypatch):
    """The number of features of each pass that is searched."""
    counts, one_pass = [], ranking.Ranker._one_pass

    def counted(self, query, *arguments):
        counts.append(len(query.features))
        return one_pass(self, query, *arguments)

    monkeypatch.setattr(ranking.Ranker, "_one_pass", counted)
    return counts


def test_a_second_pass_is_made_only_when_the_first_finds_no_other_view(photos, photo_index, passes):
    cat = Image.open(photos / "chelsea.png")
    assert photo_index.query(cat.rotate(20).crop((60, 40, 400, 260)))[0].verified
    assert passes == [300]
    assert not photo_index.query(np.random.default_rng(0).integers(0, 256, (240, 320), np.uint8))[0].verified
    assert passes == [300, 300, 1000]


def test_exhaustive_matching_verifies_steep_views_that_the_words_miss(photos, photo_index, monkeypatch):
    def verified():
        pictures = {name: Image.open(photos / name) for name in ("coffee.png", "chelsea.png", "coins.png")}
        return sum(
            names(photo_index.query(picture.resize((round(picture.width / tilt), picture.height)), verified_only=True))
            == [name]
            for name, picture in pictures.items()
            for tilt in np.linspace(1.8, 2.8, 6)
        )

    with_it = verified()
    monkeypatch.setattr(ranking, "_EXHAUSTIVE_FEATURES", 0)
    assert with_it > verified()


@pytest.mark.parametrize(
    "settings", [cbir.Settings(), cbir.Settings("surf"), cbir.Settings(max_features=64, compact=True)]
)
def test_confidence_tells_a_picture_that_is_there_from_one_that_is_not(photos, tmp_path, settings):
    index = cbir.Index.create(tmp_path / "index", settings)
    index.add(paint(tmp_path / "photos", range(12)), photos / "coffee.png")
    answered = {}
    for name in ("coffee.png", "chelsea.png"):
        shots = [second_shot(load_picture(photos / name).pixels, np.random.default_rng(seed)) for seed in range(8)]
        answered[name] = [found for shot in shots for found in names(index.query(shot.pixels, min_confidence=0.9))]
    assert (set(answered["coffee.png"]), answered["chelsea.png"]) == ({"coffee.png"}, [])
    assert len(answered["coffee.png"]) >= 6


@pytest.mark.parametrize("features", EXTRACTORS)
def test_confidence_falls_down_the_list_under_every_extractor(tmp_path, features):
    index = cbir.Index.create(tmp_path / "index", cbir.Settings(features))
    index.add(paint(tmp_path / "photos", range(6)))
    sure = [result.confidence for result in index.query(painting(2))]
    assert sure == sorted(sure, reverse=True)
    assert 1 > sure[0] > 0.9 > sure[1] >= 0


def test_a_least_confidence_on_the_command_line(cli, tmp_path):
    paint(tmp_path / "photos", range(4))
    painting(9).save("absent.png")
    cli("index", "photos")
    present, absent = cli("query", "photos/1.jpg", "absent.png", "--min-confidence", "0.9", "--json").lines
    assert ([row["relative_path"] for row in present["results"]], absent["results"]) == (["1.jpg"], [])
    assert present["results"][0]["confidence"] >= 0.9
    done = cli("query", "absent.png", "--min-confidence", "90")
    assert (done.status, "from 0 to 1" in done.err) == (2, True)


def test_a_plain_picture_is_not_taken_for_another_plain_one(tmp_path):
    paint(tmp_path / "photos", range(8))
    Image.new("RGB", (320, 240), (120, 170, 230)).save(tmp_path / "photos/sky.png")
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path / "photos")
    best = index.query(Image.new("RGB", (320, 240), (125, 172, 236)))[0]
    assert (names([best]), best.confidence < 0.9) == (["sky.png"], True)
