import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.classify import labelled
from cbir.classify.histograms import FULL_COUNT, CategoryRecipe, count_words, to_histogram
from cbir.core import trust
from cbir.describe.extraction import choose_features
from tests.support.lessons import save_striped, striped

DIRECTIONS = {"flat": 90, "slanted": 45, "upright": 0}
QUICK = ("--features", "dense-sift:16")


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """A folder with classes/ to train on, new/ to label, and an index that has the default model `stripes`."""
    folder = tmp_path_factory.mktemp("lesson")
    for label, degrees in DIRECTIONS.items():
        save_striped(folder / "classes" / label, range(4), degrees)
        save_striped(folder / "new" / label, range(10, 12), degrees)
    with cbir.Index.create(folder / "index") as index:
        index.categories.train("stripes", folder / "classes")
    return folder


@pytest.fixture
def index(lesson, tmp_path):
    """A copy of the lesson, in the folder where the `cli` fixture runs."""
    shutil.copytree(lesson, tmp_path, dirs_exist_ok=True)
    with cbir.Index.open(tmp_path / "index") as index:
        yield index


@pytest.fixture
def classes(lesson, tmp_path):
    """The classes alone, with no index."""
    return shutil.copytree(lesson / "classes", tmp_path / "classes")


def all_right(lines):
    return len(lines) == 6 and all(line["label"] == Path(line["path"]).parent.name for line in lines)


def test_histograms_count_each_sampled_patch_in_its_band():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[32:] = 255
    words = {"codebook": np.array([[0] * 48, [255] * 48], np.float32), "soft_width": np.array(0.0)}
    candidates = choose_features(pixels, cbir.Settings("color:8", "uniform"), words).candidates
    counts = count_words(candidates, [np.array([0, 1, 2, 63]), np.array([], int)], 2)
    assert counts.tolist() == [[[3, 0], [0, 1]], [[0, 0], [0, 0]]]
    shares = np.array([3, 1, 3, 0, 0, 1]) / 4 * FULL_COUNT
    assert to_histogram([counts], False) == pytest.approx(np.array([shares, 0 * shares]))
    assert to_histogram([counts[0]] * 2, True) == pytest.approx(np.sqrt([*shares, *shares / 2]))


def test_new_pictures_get_their_labels_from_any_source(index, cli, tmp_path):
    lines = cli("category", "predict", "stripes", "new", "--json").lines
    assert all_right(lines)
    assert all(line["score"] == max(line["scores"].values()) > 0 for line in lines)
    file = tmp_path / "new" / "flat" / "10.jpg"
    assert index.categories.predict("stripes", file).to_dict() == lines[0]
    assert index.categories.predict("stripes", file.read_bytes()).score == lines[0]["score"]
    assert index.categories.predict("stripes", np.asarray(striped(20, 45))).label == "slanted"
    assert index.categories.predict("stripes", Image.new("L", (1, 1))).label in DIRECTIONS


def test_with_no_pictures_named_the_index_is_labelled_even_after_a_rebuild(index, cli, tmp_path):
    assert "holds no pictures" in cli("category", "predict", "stripes").err
    index.add(tmp_path / "new", rebuild=cbir.Settings(features="color:8"))
    assert all_right(cli("category", "predict", "stripes", "--json").lines)


def test_a_bad_picture_costs_only_itself(index, cli, tmp_path):
    (tmp_path / "new" / "flat" / "notes.txt").write_text("stripes")
    (tmp_path / "new" / "flat" / "broken.jpg").write_text("stripes")
    (tmp_path / "empty").mkdir()
    outcome = cli("category", "predict", "stripes", "none.jpg", "new/flat", "empty", "--json")
    assert outcome.status == 1
    assert [(Path(line["path"]).name, line.get("label"), "error" in line) for line in outcome.lines] == [
        ("none.jpg", None, True),
        ("10.jpg", "flat", False),
        ("11.jpg", "flat", False),
        ("broken.jpg", None, True),
        ("empty", None, True),
    ]


def test_training_creates_the_index_and_reports_held_out_pictures(classes, cli, monkeypatch):
    monkeypatch.chdir(classes)  # the new index must not be taken for a class
    (classes / ".git").mkdir()
    striped(30, 0).save(classes / "loose.jpg")
    shutil.copy(classes / "flat" / "0.jpg", classes / "flat" / "copy.jpg")
    for label in ("flat", "upright"):
        striped(31, 0).save(classes / label / "both.jpg")
    outcome = cli("category", "train", "stripes", ".", *QUICK, "--json")
    assert f"Created the index in {classes / 'index'}" in outcome.err
    assert outcome.json["pictures"] == 12
    assert outcome.json["confusion"] == {"labels": list(DIRECTIONS), "counts": np.eye(3).tolist(), "accuracy": 1}
    skipped = sorted(Path(file["path"]).name for file in outcome.json["skipped"])
    assert skipped == ["both.jpg", "both.jpg", "copy.jpg", "loose.jpg"]


def test_held_out_pictures_are_treated_as_new_ones(cli, tmp_path):
    for label, colour in (("red", (1, 0, 0)), ("blue", (0, 0, 1))):
        (tmp_path / "plain" / label).mkdir(parents=True)
        for level in range(200, 205):
            Image.new("RGB", (40, 30), tuple(level * c for c in colour)).save(
                tmp_path / "plain" / label / f"{level}.png"
            )
    assert cli("category", "train", "plain", "plain", "--features", "color:16", "--json").json["accuracy"] == 1


def test_held_out_accuracy_is_chance_where_labels_mean_nothing(cli, tmp_path):
    for number in range(3):
        save_striped(tmp_path / "same" / str(number), range(16 * number, 16 * number + 16), 0)
    assert cli("category", "train", "same", "same", *QUICK, "--json").json["accuracy"] < 0.65


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_labels_stay_text(classes, cli):
    odd = os.fsdecode(b"[red]\x1b[2J caf\xe9")
    (classes / "flat").rename(classes / odd)
    outcome = cli("category", "train", "stripes", classes, *QUICK)
    assert r"[red]\x1b[2J caf\udce9" in outcome.out and "\x1b" not in outcome.out
    assert cli("category", "predict", "stripes", classes / odd / "0.jpg", "--json").json["label"] == odd


@pytest.mark.parametrize(
    "options",
    [
        "--saliency contextual --sampling sequential --assignment soft --bands 1 --no-root",
        "--saliency discriminative --sampling sorted",
    ],
)
def test_the_papers_recipes_train_and_are_remembered(index, cli, options):
    report = cli(
        "category", "train", "other", "classes", *QUICK, "--max-features", 100, *options.split(), "--json"
    ).json
    assert np.sum(report["confusion"]["counts"]) == 3
    assert index.categories.list()[0].recipe.saliency == options.split()[1]
    assert all_right(cli("category", "predict", "other", "new", "--json").lines)


def test_a_users_measure_runs_only_when_it_is_named(index, cli, tmp_path, monkeypatch):
    (tmp_path / "rightward.py").write_text("def score(candidates):\n    return candidates.keypoints.xy[:, 0]")
    measure = ("--saliency", "rightward:score")
    assert cli("category", "train", "own", "classes", *QUICK, "--max-features", 100, *measure).status == 0
    monkeypatch.setattr(trust, "_trusted", set())
    assert "name it with --saliency rightward:score" in cli("category", "predict", "own", "new").err
    assert all_right(cli("category", "predict", "own", "new", *measure, "--json").lines)


@pytest.mark.parametrize(
    ("gone", "options", "message"),
    [
        ("flat/*", (), "the class flat"),
        ("flat/0.jpg", (), "too few pictures, only 3"),
        ("[fs]*", (), "only one class, upright"),
        ("*", (), "no subfolders"),
        ("nothing", ("--features", "color:4"), "too few color:4 features"),
        ("nothing", ("--features", "orb"), "choose from"),
        ("nothing", ("--saliency", "gbvs"), "add --max-features"),
        ("nothing", ("--bands", "0"), "--bands is 0"),
    ],
)
def test_bad_training_is_named_and_leaves_nothing(classes, cli, tmp_path, gone, options, message):
    for path in list(classes.glob(gone)):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    outcome = cli("category", "train", "stripes", classes, *options)
    assert outcome.status == (2 if options and "color:4" not in options else 1)
    assert message in outcome.err and outcome.err.count("\n") == 1
    assert not (tmp_path / "index").exists()


def test_large_classes_are_sampled_and_small_ones_kept_whole():
    assert labelled._fair_share([10, 50_000, 90_000]) == (labelled.MOST_PICTURES - 10) // 2
    assert labelled._fair_share([10, 3000]) >= 3000


def test_list_and_delete(index, cli):
    (model,) = index.categories.list()
    assert (model.labels, model.pictures, model.recipe) == (list(DIRECTIONS), 12, CategoryRecipe())
    assert model.bytes < 300_000
    assert "flat, slanted, upright" in cli("category", "list").out
    assert cli("object", "delete", "stripes").status == 1
    assert cli("category", "delete", "stripes").status == 0
    assert "no category model named 'stripes'" in cli("category", "predict", "stripes", "new").err
