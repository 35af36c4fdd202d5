import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.classify import examples
from cbir.classify.examples import read_boxes
from cbir.classify.validation import area_under_curve
from cbir.describe.extraction import choose_features
from cbir.media.tables import Row
from cbir.store.catalogue import Asset
from cbir.workers.batch import BatchReader
from tests.support import DATA, ENVIRONMENT, names, needs_shared_data, paint, painting, run_process
from tests.support.datasets import pictures
from tests.support.lessons import save_spotted, spotted, write_boxes


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """A folder with yes/, no/ and boxes.csv to train on, and an index of collection/ that has the model `spots`."""
    folder = tmp_path_factory.mktemp("lesson")
    write_boxes(folder / "boxes.csv", save_spotted(folder / "yes", range(6)))
    paint(folder / "no", range(10, 16))
    save_spotted(folder / "collection", range(20, 24))
    paint(folder / "collection", range(30, 38))
    Image.new("RGB", (200, 150), "grey").save(folder / "collection" / "blank.png")
    with cbir.Index.create(folder / "index") as index:
        index.add(folder / "collection")
        index.objects.train("spots", folder / "yes", folder / "no", boxes=folder / "boxes.csv")
    return folder


@pytest.fixture
def index(lesson, tmp_path):
    """A copy of the lesson, in the folder where the `cli` fixture runs."""
    shutil.copytree(lesson, tmp_path, dirs_exist_ok=True)
    with cbir.Index.open(tmp_path / "index") as index:
        yield index


SPOTTED = {f"{seed}.jpg" for seed in range(20, 24)}
TRAIN = ("object", "train", "spots", "--positive", "yes", "--negative", "no")


def test_find_ranks_the_object_first_and_says_where_it_is(index):
    found = index.objects.find("spots", top=100)
    assert len(found) == 13
    assert set(names(found[:4])) == SPOTTED
    assert [sighting.score > 0 for sighting in found] == [True] * 4 + [False] * 9
    for sighting in found[:4]:
        x1, y1, x2, y2 = spotted(int(Path(sighting.path).stem))[1]
        assert np.ravel(sighting.region) == pytest.approx([x1, y1, x2, y1, x2, y2, x1, y2], abs=30)
    assert next(s.region for s in found if s.path.endswith("blank.png")) is None


def test_find_needs_no_pictures_and_no_scikit_learn(index, tmp_path):
    save_spotted(tmp_path / "gone", [40])
    index.add(tmp_path / "gone")
    shutil.rmtree(tmp_path / "gone")
    environment = ENVIRONMENT | {"PYTHONPROFILEIMPORTTIME": "1"}
    outcome = run_process("object", "find", "spots", "--json", "--top", 5, cwd=tmp_path, env=environment)
    assert {Path(result["path"]).name for result in outcome.json["results"]} == SPOTTED | {"40.jpg"}
    assert "numpy" in outcome.err and "sklearn" not in outcome.err


def test_the_threshold_decides_which_features_count(index):
    model, vocabulary = index.objects.load("spots"), index.searcher.view().recipe.vocabulary
    best = index.objects.find("spots", top=1, threshold=0.4)[0]
    features = index.store.catalogue.records_by_id([best.id])[best.id].features
    for least, is_same in ((102, True), (106, False)):  # 0.4 of 255
        counted = features[features["saliency"] >= least]
        assert (best.score == pytest.approx(model.score(counted, vocabulary, 0.4), abs=1e-5)) == is_same
    assert index.objects.find("spots") == index.objects.find("spots", threshold=model.threshold)


def test_votes_fall_on_the_object(index):
    image, box = spotted(50)
    candidates = choose_features(np.asarray(image), index.settings).candidates
    inside = ((candidates.keypoints.xy > box[:2]) & (candidates.keypoints.xy < box[2:])).all(axis=1)
    votes = index.objects.votes("spots", candidates.descriptors)
    assert area_under_curve(votes[inside], votes[~inside]) > 0.85
    with pytest.raises(cbir.UsageError, match="votes on sift features"):
        index.objects.votes("spots", candidates.descriptors[:, :64])


def test_a_query_for_the_object_ignores_the_background(index):
    patch, box = spotted(21)
    query = painting(33)
    query.paste(patch.crop(box), (30, 60))
    assert names(index.query(query))[0] == "33.jpg"
    focused = index.query(query, object="spots")[0]
    assert names([focused]) == ["21.jpg"] and focused.verified
    assert not index.query(Image.new("RGB", (99, 99), "grey"), object="spots", verified_only=True)


def test_training_prints_held_out_tables_and_passes_over_strays(index, cli, tmp_path):
    (tmp_path / "yes" / "notes.txt").write_text("spots")
    (tmp_path / "yes" / "broken.jpg").write_bytes(b"\xff\xd8\xff")
    shutil.copy(tmp_path / "yes" / "0.jpg", tmp_path / "no" / "copy.jpg")
    report = cli(*TRAIN, "--boxes", "boxes.csv", "--json").json
    assert (report["positives"], report["negatives"], report["replaced"], report["auc"]) == (6, 6, True, 1)
    assert report["pictures"]["counts"] == [[6, 0], [0, 6]]
    assert report["features"]["accuracy"] > 0.75
    assert [Path(skipped["path"]).name for skipped in report["skipped"]] == ["broken.jpg", "copy.jpg"]
    assert report["bytes"] < 250_000


def test_negatives_come_from_the_index_less_those_that_show_the_object(index, cli):
    outcome = cli("object", "train", "drawn", "--positive", "yes", "--boxes", "boxes.csv")
    assert outcome.status == 0 and "Held-out pictures" in outcome.out
    assert 6 <= index.objects.list()[0].negatives < 12
    assert set(names(index.objects.find("drawn", top=4))) == SPOTTED


def test_find_prints_a_table_paths_and_a_page(index, cli, tmp_path):
    assert cli("object", "find", "spots", "--top", 2).out.count("yes") == 2
    listed = cli("object", "find", "spots", "--top", 4, "--paths", "--html", "found.html").out.splitlines()
    assert {Path(path).name for path in listed} == SPOTTED
    assert (tmp_path / "found.html").read_text().count("data:image/") >= 4
    picture = (tmp_path / "yes" / "0.jpg").read_bytes()
    assert cli("object", "find", "spots", "--html", "yes/0.jpg").status == 2
    assert (tmp_path / "yes" / "0.jpg").read_bytes() == picture


def test_a_model_survives_new_selection_but_not_new_features(index, cli):
    index.add(rebuild=replace(index.settings, max_features=200, threshold=0.1))
    assert set(names(index.objects.find("spots", top=4))) == SPOTTED
    index.add(rebuild=cbir.Settings(features="color:8"))
    reason = "trained on sift features, and the index now has color:8"
    assert reason in cli("object", "list", "--json").json["models"][0]["misfit"]
    for command in (("object", "find", "spots"), ("query", "yes/0.jpg", "--object", "spots")):
        outcome = cli(*command)
        assert outcome.status == 1 and reason in outcome.err


def test_a_model_of_a_later_format_is_refused(index):
    index.store.catalogue.put_assets([Asset("object", "spots", b"", {"format": 2})])
    with pytest.raises(cbir.CbirError, match="upgrade cbir"):
        index.objects.find("spots")


def test_list_and_delete(index, cli):
    assert "spots" in cli("object", "list").out
    assert "no object model named 'spot': choose from spots" in cli("object", "find", "spot").err
    assert cli("object", "delete", "spots", "--json").json == {"deleted": "spots"}
    assert cli("object", "list", "--json").json == {"models": []}
    assert cli("object", "delete", "spots").status == 1


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("yes/0.jpg,10,10,400,100", "line 2: the box 10,10,400,100 is outside its picture, yes/0.jpg"),
        ("yes/0.jpg,50,10,20,100", "line 2: the box 50,10,20,100 is empty"),
        ("yes/0.jpg,0.1,0.2,0.6,0.9", "in pixels"),
        ("yes/none.jpg,1,1,90,90", "line 2: no file at"),
        ("no/10.jpg,1,1,90,90", "names one of the positives"),
    ],
)
def test_a_bad_box_is_named_and_the_stored_model_stays(index, cli, tmp_path, row, message):
    before = index.objects.load("spots").to_bytes()
    (tmp_path / "bad.csv").write_text(f"path,x1,y1,x2,y2\n{row}")
    outcome = cli(*TRAIN, "--boxes", "bad.csv")
    assert outcome.status == 1 and message in outcome.err and outcome.err.count("\n") == 1
    assert index.objects.load("spots").to_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("new", "--positive", "empty"), 1, "--positive empty has no pictures"),
        (("new", "--positive", "nowhere"), 1, "nowhere does not exist"),
        (("new", "--positive", "yes/0.jpg"), 1, "too few pictures, only 1"),
        (("new", "--positive", "yes", "--negative", "yes"), 1, "--negative yes, less the positives, has no pictures"),
        (("new", "--positive", "collection"), 1, "the rest of the index has no pictures"),
        (("a\nb", "--positive", "yes"), 2, "cannot name a model"),
    ],
)
def test_bad_examples_are_named_and_nothing_is_stored(index, cli, tmp_path, arguments, status, message):
    (tmp_path / "empty").mkdir()
    outcome = cli("object", "train", *arguments)
    assert outcome.status == status and message in outcome.err
    assert [model.name for model in index.objects.list()] == ["spots"]


def test_the_name_picks_among_labelled_boxes(index, tmp_path):
    table, positives = tmp_path / "labelled.csv", [str(tmp_path / "yes" / "0.jpg")]
    table.write_text("Path;Label;X1;Y1;X2;Y2\r\nyes\\0.jpg;Dog;1;1;9;9\r\nyes\\0.jpg;cat;2;2;8;8\r\n", "utf-16")
    assert [row["x1"] for row in read_boxes(table, "dog", positives)[positives[0]]] == ["1"]
    with pytest.raises(cbir.CbirError, match=r"several labels \(cat, dog\)"):
        read_boxes(table, "pet", positives)


@needs_shared_data
def test_real_flowers_are_found(tmp_path):
    flowers, others = pictures("objects/flowers"), pictures("objects/negatives")
    unseen = flowers[1::10]
    with cbir.Index.create(tmp_path) as index:
        index.add(*unseen, *others[1::10])
        index.objects.train("flowers", flowers[::6], others[::6], boxes=DATA / "objects" / "boxes.csv")
        assert sum(s.path in unseen for s in index.objects.find("flowers", top=15)) >= 12


def test_beside_drawn_negatives_the_positives_teach_only_features_that_the_index_would_keep(index, lesson):
    recipe = index.searcher.view().recipe
    recipe = replace(recipe, settings=replace(recipe.settings, max_features=40))
    paths = examples.files_in([lesson / "yes"])
    for as_stored in (False, True):
        loaded = examples.ExampleLoader(recipe, BatchReader(1), as_stored).positives(paths, {}, "yes")
        assert {len(example.training) == 40 for example in loaded} == {as_stored}


def test_a_box_one_pixel_wide_is_a_box():
    row = Row("boxes.csv", 2, {"x1": "118", "y1": "238", "x2": "119", "y2": "241"}, ",")
    assert examples._box(row, (200, 250)) == pytest.approx([0.59, 0.952, 0.595, 0.964])
