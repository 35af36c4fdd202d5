import os
import shutil

import numpy as np
import pytest

import cbir
from cbir.describe.descriptors.embedding import unit_length
from cbir.describe.neural import get_model
from cbir.describe.neural.encoder import encoder_of
from cbir.describe.saliency.gbvs import gbvs_map
from cbir.indexing import models
from cbir.media.images import load_picture
from tests.support import answers, paint, stored
from tests.support.models import tiny_dinov2


@pytest.fixture
def index(tmp_path):
    paint(tmp_path / "photos", range(6))
    with cbir.Index.create(tmp_path / "index") as index:
        index.add(tmp_path / "photos")
        yield index


def stages(index, **options):
    """The report, and the total of each stage of the run."""
    totals = {}
    return index.add(progress=lambda stage, done, total: totals.update({stage: total}), **options), totals


@pytest.mark.parametrize("compact", [False, True])
def test_adding_a_model_gives_the_index_that_was_built_with_it_and_dropping_it_the_first(tmp_path, dinov2, compact):
    paint(tmp_path / "photos", range(4))
    index, fresh = (
        cbir.Index.create(tmp_path / name, cbir.Settings(compact=compact, model=model))
        for name, model in (("index", "none"), ("fresh", dinov2))
    )
    for each in (index, fresh):
        each.add(tmp_path / "photos")
    before, entries, size = stored(index), index.pictures(), index.info().bytes
    report, totals = stages(index, model=dinov2)
    assert (report.embedded, report.unchanged, totals["Embedding"], "Indexing" in totals) == (4, 4, 4, False)
    assert (stored(index), index.settings, index.pictures()) == (stored(fresh), fresh.settings, entries)
    assert (index.check(), answers(index, [1])) == (0, answers(fresh, [1]))
    assert stages(index, model=dinov2)[0].embedded == 0

    shutil.rmtree(tmp_path / "photos")
    index.add(model="none")
    assert (stored(index), index.settings.model, index.info().bytes) == (before, "none", size)


def test_an_interrupted_run_answers_meanwhile_and_goes_on_from_where_it_was(index, dinov2, tmp_path):
    before = answers(index, [2])

    def interrupt(stage, done, total):
        if (stage, done) == ("Embedding", 4):
            assert answers(cbir.Index.open(index.folder), [2]) == before
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.add(model=dinov2, progress=interrupt)
    name = cbir.prepare_model(dinov2).name
    assert (index.settings.model, index.info().unfinished_model, answers(index, [2])) == ("none", name, before)
    os.rename(tmp_path / "photos/0.jpg", tmp_path / "photos/moved.jpg")
    paint(tmp_path / "photos", [6])
    report, totals = stages(index)
    assert (report.embedded, index.settings.model, index.info().unfinished_model) == (7, name, None)
    assert totals["Embedding"] in (3, 4)


def test_work_is_saved_as_it_goes_and_never_used_for_another_model(index, dinov2, tmp_path, monkeypatch):
    monkeypatch.setattr(models, "_SECONDS_A_COMMIT", 0)

    def copy_midway(stage, done, total):
        if (stage, done) == ("Embedding", 5):
            for name in ("killed", "other"):
                shutil.copytree(index.folder, tmp_path / name)

    index.add(model=dinov2, progress=copy_midway)
    killed = cbir.Index.open(tmp_path / "killed")
    assert stages(killed)[1]["Embedding"] <= 2
    assert stored(killed) == stored(index)
    assert stages(cbir.Index.open(tmp_path / "other"), model=tiny_dinov2(tmp_path / "m", seed=1))[1]["Embedding"] == 6


def test_offline_pictures_hold_a_model_back_and_lose_nothing(index, dinov2, tmp_path, caplog):
    paint(tmp_path / "drive", [8])
    index.add(tmp_path / "drive")
    os.rename(tmp_path / "drive", tmp_path / "away")
    with pytest.raises(cbir.CbirError, match=r"not in use yet, as 1 picture could not be read, such as .*8\.jpg"):
        index.add(model=dinov2)
    assert (index.add().embedded, len(index), index.settings.model) == (0, 7, "none")
    assert "not in use yet" in caplog.text
    os.rename(tmp_path / "away", tmp_path / "drive")
    report, totals = stages(index)
    assert (report.embedded, totals["Embedding"]) == (7, 1)


def test_none_gives_up_an_unfinished_model(index, dinov2, tmp_path):
    os.rename(tmp_path / "photos", tmp_path / "away")
    with pytest.raises(cbir.CbirError, match="not in use yet"):
        index.add(model=dinov2)
    index.add(model="None")
    assert index.info().unfinished_model is None


def test_an_index_keeps_its_model_unless_another_is_named(index, dinov2):
    index.add(model=dinov2, patches=0.25)
    settings, quarter = index.settings, stored(index)
    assert cbir.Index.create(index.folder, cbir.Settings(), exist_ok=True).settings == settings
    with pytest.raises(cbir.UsageError, match=r"give the new value to `index.add\(\)`"):
        cbir.Index.create(index.folder, cbir.Settings(model="none"), exist_ok=True)
    index.add(rebuild=cbir.Settings(max_features=64))
    assert (index.settings.model, index.settings.patches) == (settings.model, 0.25)
    assert index.add(patches=1).embedded == 6
    assert [parts[-1] for parts in stored(index).values()] != [parts[-1] for parts in quarter.values()]


def test_embeddings_are_the_models_own_in_the_order_of_the_ids(index, dinov2, tmp_path):
    with pytest.raises(cbir.UsageError, match="the index has no model"):
        index.embeddings()
    index.add(model=dinov2)
    index.remove(tmp_path / "photos/2.jpg")
    ids, vectors = index.embeddings()
    assert (ids.tolist(), vectors.shape, vectors.dtype) == ([e.id for e in index.pictures()], (5, 32), np.float32)
    pixels = load_picture(index.picture(ids[3]).path).pixels
    direct = encoder_of(get_model(index.settings.model)).picture(pixels, gbvs_map(pixels), 0.5)
    assert vectors[3] == pytest.approx(unit_length(direct), abs=0.01)


def test_the_command_adds_shows_and_refuses(tmp_path, cli, dinov2, siglip):
    paint(tmp_path / "photos", range(2))
    assert "--patches is for a model" in cli("index", "photos", "--patches", 0.5).err
    assert cli("index", "photos").status == 0
    assert cli("index", "--model", dinov2).out == "Pictures: 2 unchanged, 2 embedded.\n"
    assert "--patches 0.5" in cli("info").out
    assert "give a number from 0.05 to 1" in cli("index", "--patches", 50).err
    assert "needs all of a picture's patches" in cli("index", "--model", siglip, "--patches", 0.5).err
    assert cli("index", "--model", siglip, "--json").json["embedded"] == 2
