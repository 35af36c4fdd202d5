"""Every choice through the index: learning from the collection, determinism, and users' own measures."""

import shutil
import sys
from functools import partial

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.core import trust
from cbir.core.arrays import pack_arrays
from cbir.describe.extraction import extract
from cbir.describe.recipe import Recipe, check_settings
from cbir.describe.saliency import MEASURES
from cbir.describe.vocabulary import shipped_vocabulary
from cbir.indexing.learning import folder_labels, learn_recipe, learn_statistics, learn_vocabulary
from cbir.media.images import load_picture
from cbir.store.recipes import load_recipe
from cbir.workers.batch import BatchReader
from cbir.workers.executor import Job
from tests.support import names, paint, painting

FEATURES = ["sift", "surf", "color:24", "dense-sift:24"]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    paint(folder / "first", range(5))
    paint(folder / "second" / "deeper", range(5, 10))
    (folder / "notes.txt").write_text("no picture")
    return folder


def files(folder):
    return [str(path) for path in folder.rglob("*.*")]


def stored(index):
    return load_recipe(index.store), [record.features.tobytes() for _, record in index.store.catalogue.records()]


@pytest.mark.parametrize("features", FEATURES)
@pytest.mark.parametrize("measure", MEASURES)
def test_every_feature_with_every_measure_finds_a_smaller_copy(classes, tmp_path, features, measure):
    index = cbir.Index.create(tmp_path, cbir.Settings(features, measure, max_features=128))
    assert index.add(classes, workers=1).added == 10
    assert index.info().features == 1280
    assert names(index.query(painting(7).resize((288, 216)), top=1)) == ["7.jpg"]


@pytest.mark.parametrize("features", FEATURES)
def test_the_same_files_give_the_same_features_with_any_number_of_workers(classes, tmp_path, features):
    settings = cbir.Settings(
        features, "contextual-location", sampling="sequential", assignment="soft", vocabulary="own"
    )
    built = []
    for workers in (1, 3):
        index = cbir.Index.create(tmp_path / str(workers), settings)
        index.add(classes, workers=workers)
        built.append(stored(index))
    assert built[0][1] == built[1][1]
    assert extract(load_picture(classes / "first" / "0.jpg"), built[0][0]).features.tobytes() == built[0][1][0]


def test_later_additions_use_the_first_statistics(cli, classes, tmp_path):
    options = ["--features", "color:24", "--saliency", "contextual", "--assignment", "soft", "--vocabulary", "own"]
    assert cli("index", classes, *options, "--json").json["added"] == 10
    before, _ = stored(cbir.Index.open())
    paint(tmp_path / "more", [20])
    shutil.copy(classes / "first" / "0.jpg", tmp_path / "more" / "copy.jpg")
    assert cli("index", "more", "--json").json["added"] == 2
    after, features = stored(cbir.Index.open())
    assert pack_arrays(before.statistics) == pack_arrays(after.statistics)
    assert before.vocabulary.digest == after.vocabulary.digest != shipped_vocabulary("color").digest
    assert (after.statistics["codebook"].shape, after.statistics["soft_width"]) == ((1000, 48), 30)
    assert features[-1] == features[0]


def test_presence_records_the_words_of_each_sampled_picture(tmp_path):
    paths = paint(tmp_path, range(9))
    Image.new("RGB", (99, 99), "white").save(tmp_path / "flat.png")
    statistics = learn_statistics(cbir.Settings("color:24", "contextual"), files(tmp_path), BatchReader(1))
    words_a_picture = np.sort(np.unpackbits(statistics["presence"], axis=1).sum(axis=0))
    assert words_a_picture[-len(paths) - 2 : -len(paths)].tolist() == [0, 1]
    assert words_a_picture[-len(paths)] > 30


def test_the_largest_statistics_are_under_a_megabyte():
    random = np.random.default_rng(0)
    learnt = MEASURES["contextual-location"].learning.summarise(random.random((256, 9000)) < 0.5, [])
    words = {"codebook": random.random((1000, 128)).astype(np.float16), "axes": random.random((128, 64), np.float32)}
    assert len(pack_arrays({**learnt, **words})) < 600_000


def test_a_sample_is_bounded_passes_over_bad_files_and_reports_progress(tmp_path):
    paint(tmp_path, range(12))
    for number in range(12):
        (tmp_path / f"broken{number}.jpg").write_bytes(b"\xff\xd8 broken")
    settings, steps = cbir.Settings("color:24", "contextual"), []
    statistics = learn_statistics(settings, files(tmp_path), BatchReader(1), pictures=9)
    assert np.unpackbits(statistics["presence"], axis=1).any(axis=0).sum() == 9
    vocabulary = learn_vocabulary(
        settings, files(tmp_path), BatchReader(1, lambda *step: steps.append(step)), pictures=4, features=1600
    )
    assert len(vocabulary) == 1600 // 16
    assert {("Sampling features", 4, 4), ("Training the vocabulary", 10, 10)} <= set(steps)


def test_discriminative_saliency_prefers_the_colour_that_tells_the_classes_apart(tmp_path):
    for number in range(8):
        picture = painting(0)
        picture.paste("red" if number % 2 else "blue", (0, 0, 100, 240))
        (tmp_path / str(number % 2)).mkdir(exist_ok=True)
        picture.save(tmp_path / str(number % 2) / f"{number}.png")
    settings = cbir.Settings("color:24", "discriminative", threshold=0.9, min_features=0)
    record = extract(load_picture(picture), learn_recipe(settings, files(tmp_path), BatchReader(1)))
    assert len(record.features) > 100
    assert (record.features["geometry"] & 1023).max() < 1024 * 130 / 320


def test_labels_are_the_subfolders_under_the_pictures_common_folder(tmp_path):
    parts = ["notes.txt", "set/loose.jpg", "set/cats/a.jpg", "set/dogs/2020/b.JPG", "set/dogs/unnamed"]
    paths = [str(tmp_path.joinpath(*part.split("/"))) for part in parts]
    assert folder_labels(paths) == dict(zip(paths[2:], ["cats", "dogs", "dogs"], strict=True))


@pytest.mark.parametrize(
    ("count", "options", "status", "reason"),
    [
        (3, "--saliency contextual", 1, "too small for contextual saliency to learn from: that needs 8 pictures"),
        (9, "--saliency contextual --features color:4", 1, "there are 9 and 144"),
        (9, "--saliency discriminative", 1, "not in two or more subfolders"),
        (1, "--vocabulary own --features color:8", 1, "64 features are too few"),
        (1, "--sampling sequential", 2, "use --saliency contextual or contextual-location"),
        (1, "--assignment soft", 2, "gbvs uses none"),
        (1, "--saliency contextual --soft-width 9", 2, "add --assignment soft"),
        (1, "--soft-width nan", 2, "--soft-width is nan"),
        (1, "--saliency itti", 2, "choose from gbvs, contextual"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(cli, tmp_path, count, options, status, reason):
    paint(tmp_path / "few", range(count))
    outcome = cli("index", "few", *options.split())
    assert (outcome.status, outcome.err.count("\n")) == (status, 1)
    assert reason in outcome.err
    assert "no index" in cli("info").err


MINE = """
import pathlib
import numpy as np
pathlib.Path("imported").touch()

def rightwards(candidates): return candidates.keypoints.xy[:, 0]
def as_column(candidates): return candidates.keypoints.xy[:, :1]
def as_map(candidates): return [[0, 1, 2, 3]]
def raises(candidates): raise KeyError("oops")
def short(candidates): return np.ones(len(candidates) + 1)
def coloured(candidates): return candidates.pixels
def nothing(candidates): pass
def undefined(candidates): return np.full(len(candidates), np.nan)
"""


@pytest.fixture
def restart(cli, tmp_path, monkeypatch):
    """Puts mine.py in the current folder. Calling it forgets the module and all trust, as a new process would."""
    (tmp_path / "mine.py").write_text(MINE)
    paint(tmp_path / "set", range(2))

    def forget():
        monkeypatch.setattr(trust, "_trusted", set())
        sys.modules.pop("mine", None)
        (tmp_path / "imported").unlink(missing_ok=True)

    forget()
    return forget


@pytest.mark.parametrize("function", ["rightwards", "as_column", "as_map"])
def test_a_users_measure_decides_what_is_kept(cli, restart, function):
    assert cli("index", "set", "--saliency", f"mine:{function}", "--threshold", 0.6, "--min-features", 0).status == 0
    across = np.concatenate(
        [record.features["geometry"] & 1023 for _, record in cbir.Index.open().store.catalogue.records()]
    )
    assert len(across) > 100 and across.min() > 550


def test_code_that_only_the_index_names_is_never_imported(cli, restart, tmp_path):
    assert cli("index", "set", "--saliency", "mine:rightwards").status == 0
    assert (tmp_path / "imported").exists()
    restart()
    assert cli("query", "set/1.jpg", "--json").json["results"][0]["path"].endswith("1.jpg")
    assert cli("info").status == cli("index").status == cli("show", "set/1.jpg", "--saliency", "gbvs").status == 0
    paint(tmp_path / "set", [2])
    for command in (["index"], ["index", "set"], ["index", "--rebuild"], ["show", "set/1.jpg"]):
        outcome = cli(*command)
        assert outcome.status == 2 and "name it with --saliency mine:rightwards" in outcome.err
    with pytest.raises(cbir.UsageError, match="never run on an index's word"):
        cbir.Index.open().add()
    assert not (tmp_path / "imported").exists()
    assert cli("index", "--saliency", "mine:rightwards", "--json").json["added"] == 1


@pytest.mark.parametrize("named", [True, False])
def test_a_worker_trusts_a_measure_only_if_its_sender_does(restart, named):
    recipe, picture = (
        Recipe(cbir.Settings(saliency="mine:as_map"), shipped_vocabulary("sift")),
        load_picture(painting(0)),
    )
    if named:
        check_settings(recipe.settings)
    sent = Job.pack(partial(extract, recipe=recipe))
    restart()
    if named:
        assert len(Job.unpack(sent)(picture).features) == 512
    else:
        with pytest.raises(cbir.UsageError):
            Job.unpack(sent)(picture)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("mine:raises", "raised KeyError ('oops') at line 9 of"),
        ("mine:short", "returned shape ("),
        ("mine:coloured", "or a 2-D map"),
        ("mine:nothing", "returned NoneType"),
        ("mine:undefined", "NaN"),
        ("mine:absent", "mine has no function absent"),
        ("absent:score", "there is no module absent"),
        ("mine.py:rightwards", "as in mine:score"),
        ("needy:score", "importing needy raised ModuleNotFoundError (No module named 'absent')"),
    ],
)
def test_a_faulty_measure_gets_one_clear_line(cli, restart, tmp_path, name, reason):
    (tmp_path / "needy.py").write_text("import absent")
    outcome = cli("index", "set", "--saliency", name)
    assert outcome.status and outcome.err.count("\n") == 1
    assert reason in outcome.err
