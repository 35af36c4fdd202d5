import csv
import shutil
from dataclasses import replace

import numpy as np
import pytest
from fastapi.testclient import TestClient
from PIL import Image
from scipy.stats import spearmanr

import cbir
from cbir.core.records import EMBEDDING, FEATURE, Record
from cbir.describe.descriptors.embedding import as_bytes
from cbir.describe.neural import get_model
from cbir.describe.neural.encoder import _encoder, encoder_of
from cbir.describe.recipe import Recipe
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.report.plan import details
from cbir.search import lookup
from cbir.search.embeddings import model_factors
from cbir.store.snapshot import Snapshot
from cbir.tuning import costs
from cbir.web.access import Access
from cbir.web.app import create_app
from tests.support import names, paint, painting, stored
from tests.support.lessons import write_boxes


def built(folder, model, count):
    paint(folder / "photos", range(count))
    index = cbir.Index.create(folder / "index")
    index.add(folder / "photos", model=model)
    return index


@pytest.fixture(scope="module")
def pictorial(tmp_path_factory, dinov2):
    return built(tmp_path_factory.mktemp("dinov2"), dinov2, 24)


@pytest.fixture(scope="module")
def verbal(tmp_path_factory, siglip):
    return built(tmp_path_factory.mktemp("siglip"), siglip, 6)


@pytest.fixture
def copy(pictorial, tmp_path):
    return cbir.Index.open(shutil.copytree(pictorial.folder, tmp_path / "index"))


def test_a_chain_of_neighbours_lifts_the_far_end_of_a_kind_above_a_nearer_stranger():
    axes = np.eye(32, dtype=np.float32)
    chain = [np.cos(angle) * axes[0] + np.sin(angle) * axes[1] for angle in np.radians([15, 25, 35, 45, 52, 60])]
    strangers = [0.55 * axes[0] + 0.8 * axes[2] + 0.2 * axes[3 + number] for number in range(6)]
    empty = np.empty(0, FEATURE), np.empty(0, int)
    snapshot = Snapshot.of([Record((1, 1), *empty, {EMBEDDING: as_bytes(v)}) for v in chain + strangers], 1)
    recipe = Recipe(cbir.Settings(model=f"dinov2-32-{'0' * 32}"), None)
    factors = model_factors(as_bytes(axes[0]), np.ones(12), snapshot, recipe)
    assert chain[-1][0] < strangers[0][0]
    assert factors[:6].min() > factors[6:].max()


@pytest.mark.parametrize("is_large", [False, True])
def test_verified_results_come_first_and_the_model_orders_the_rest(pictorial, copy, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr(lookup, "_FEWEST_HITS", 0)
        monkeypatch.setattr(lookup, "_HITS_A_FEATURE", 1)
    options = {"box": (60, 40, 260, 200), "top": 24, "effort": cbir.Effort(shortlist=4)}
    copy.add(model="none")
    fused, local = (index.query(painting(3), **options) for index in (pictorial, copy))
    assert (names(fused)[0], fused[0].verified) == ("3.jpg", True)
    assert np.abs(np.subtract(fused[0].region, local[0].region)).max() < 0.5
    assert [r.score for r in fused] == sorted((r.score for r in fused), reverse=True)
    assert 0.5 > fused[1].score > 0.01
    ids, vectors = pictorial.embeddings()
    pixels = np.array(painting(3).crop(options["box"]))
    query = encoder_of(get_model(pictorial.settings.model)).picture(pixels, gbvs_map(pixels), 0.5)
    cosine = dict(zip(ids, vectors @ query, strict=True))
    agreement = [spearmanr(range(23), [-cosine[r.id] for r in answer[1:]])[0] for answer in (fused, local)]
    assert agreement[0] > agreement[1] + 0.2


def test_words_rank_by_cosine_through_every_interface(verbal, cli, tmp_path):
    ids, vectors = verbal.embeddings()
    cosines = vectors @ encoder_of(get_model(verbal.settings.model)).text("a red bicycle")
    answer = verbal.query_text("a red bicycle", top=3)
    assert [r.id for r in answer] == ids[np.argsort(-cosines)[:3]].tolist()
    assert (answer.query, answer[0].confidence, answer[0].verified) == ("a red bicycle", None, False)
    command = "query", "--text", "a red bicycle", "--top", 3, "--index", verbal.folder
    with TestClient(create_app(verbal, Access(token=None)), "http://localhost") as client:
        served = client.get("/api/query", params={"text": "a red bicycle", "top": 3}).json()
        assert "the text is empty" in client.get("/api/query", params={"text": " "}).json()["error"]
    assert served["results"] == cli(*command, "--json").json["results"] == answer.to_dict()["results"]
    assert cli(*command, "--paths").out.split() == [r.path for r in answer]
    assert cli(*command).out.splitlines()[:2] == ["a red bicycle", "#  Score     Size  Picture"]
    assert cli("query", "--text", "a <b>red cat", "--html", "found.html", "--index", verbal.folder).status == 0
    assert "a &lt;b&gt;red cat" in (tmp_path / "found.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "name a picture to search for, or give --text"),
        (("--text", "a cat", "photo.jpg"), "--text searches by words alone"),
        (("--text", "?!"), "no word that the model knows"),
        (("--text", "猫 \udcff"), "no word that the model knows"),
        (("--text", "a red cat " * 9), "the model's limit is 15"),
        (("--text", "a" * 5000), "the limit is 2,000"),
    ],
)
def test_a_bad_text_query_is_refused(verbal, cli, arguments, message):
    done = cli("query", *arguments, "--index", verbal.folder)
    assert (done.status, message in done.err) == (2, True), done.err


def test_words_need_a_model_that_takes_them(pictorial, photo_index):
    for index, has in ((pictorial, "which takes no words"), (photo_index, "no model")):
        with pytest.raises(cbir.UsageError, match=f"{has}: to search by words, run .*siglip-base"):
            index.query_text("a cat")


def test_a_picture_query_leaves_the_text_half_unloaded(verbal):
    _encoder.cache_clear()
    assert names(verbal.query(painting(1), top=1)) == ["1.jpg"]
    assert list(encoder_of(get_model(verbal.settings.model))._sessions) == ["picture.onnx"]


def test_tuning_packs_the_embedding_and_drops_it_only_if_it_must(pictorial, copy, tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "_TIMED_PICTURES", 2)
    evidence = cbir.Evidence(queries=12)
    plan = copy.tuner.plan(cbir.Budget(40_000), evidence=evidence)
    assert (plan.choice.settings.model, plan.choice.settings.compact) == (copy.settings.model, True)
    assert {t.settings.model_bits for t in plan.tried if t.settings.has_model and t.settings.compact} == {1, 2, 4}
    with_model, without = (next(t for t in plan.tried if t.settings.has_model == has) for has in (True, False))
    assert with_model.memory > without.memory + 10**7
    assert not plan.reads_pictures
    assert copy.tuner.apply(plan, confirm=True).bytes <= 40_000
    fresh = cbir.Index.create(tmp_path / "fresh", copy.settings)
    fresh.add(copy.info().roots)
    assert stored(copy) == stored(fresh)

    bare = replace(plan, choice=replace(plan.choice, settings=copy.settings.without_model()))
    assert any("This drops" in line for line in details(bare))
    assert copy.tuner.apply(bare, confirm=True).settings.model == "none"
    assert names(copy.query(painting(2), top=1)) == ["2.jpg"]


def test_a_sweep_of_patches_sets_salient_ones_beside_random_ones_and_a_smaller_picture(pictorial, cli, tmp_path):
    index = "--index", pictorial.folder
    done = cli("sweep", "--patches", "0.05,1", "--csv", "p.csv", "--plot", "p.png", "--html", "p.html", *index)
    assert "Salient patches  Random patches  A smaller picture" in done.out
    with open(tmp_path / "p.csv", encoding="utf-8-sig") as stream:
        rows = {(row["patches"], row["selection"]): float(row["accuracy"]) for row in csv.DictReader(stream)}
    assert [rows["1.0", name] for name in ("salient", "random", "smaller")] == [1, 1, 1]
    assert 0 < rows["0.05", "salient"] < 1
    assert Image.open(tmp_path / "p.png").width > 500
    (tmp_path / "g.csv").write_text("\n".join(["path,group", *(f"{e.path},{e.id % 3}" for e in pictorial.pictures())]))
    labelled = cli("sweep", "--patches", 0.5, "--groups", "g.csv", "--json", *index).json["rows"]
    assert [row["accuracy_name"] for row in labelled] == ["mAP"] * 3
    assert "varies the model alone" in cli("sweep", "--patches", 0.5, "--threshold", 0.1, *index).err


def tinted(folder, seeds, channel):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        pixels = np.array(painting(seed)) // 3
        pixels[..., channel] += 160
        Image.fromarray(pixels).save(folder / f"{channel}-{seed}.jpg")


def test_categories_learn_from_the_embedding_and_label_the_index_without_its_files(tmp_path, dinov2, cli):
    for channel, label in enumerate(("red", "green")):
        tinted(tmp_path / "sorted" / label, range(4), channel)
        tinted(tmp_path / "photos", range(10, 12), channel)
    cli("index", "photos", "--model", dinov2)
    report = cli("category", "train", "tints", "sorted", "--json").json
    assert (report["recipe"]["model"], report["accuracy"]) == (cbir.prepare_model(dinov2).name, 1)
    from_files = cli("category", "predict", "tints", "photos", "--json").lines
    assert [line["label"] for line in from_files] == ["red", "red", "green", "green"]
    shutil.rmtree(tmp_path / "photos")
    assert cli("category", "predict", "tints", "--json").lines == from_files
    assert "takes the place of local" in cli("category", "train", "x", "sorted", "--model", dinov2, "--bands", 3).err


def test_an_object_is_ranked_by_the_embedding_while_the_index_has_its_model(copy, tmp_path):
    boxes = {}
    for folder, seeds in (("yes", range(40, 44)), ("more", range(50, 53))):
        tinted(tmp_path / folder, seeds, 0)
        boxes |= dict.fromkeys((tmp_path / folder).iterdir(), (20, 20, 300, 220))
    write_boxes(tmp_path / "boxes.csv", boxes)
    copy.add(tmp_path / "more")
    copy.objects.train("red", tmp_path / "yes", boxes=tmp_path / "boxes.csv")
    found = copy.objects.find("red", top=3)
    assert sorted(names(found)) == ["0-50.jpg", "0-51.jpg", "0-52.jpg"]
    ranker, records = copy.objects.load("red").by_embedding, dict(copy.store.catalogue.records())
    assert found[0].score == pytest.approx(ranker.scores(records[found[0].id].descriptors[EMBEDDING]), abs=1e-5)
    copy.add(model="none")
    assert copy.objects.find("red", top=1)[0].score != found[0].score
