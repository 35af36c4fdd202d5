"""An index of every released format opens whole."""

import io
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import cbir
from cbir.store.schema import REVISION
from tests.support import CHECKOUT, ENVIRONMENT, contents, make_read_only, names, paint, painting
from tests.support.lessons import striped

FORMATS = CHECKOUT / "tests/formats"
KINDS = sorted(path for path in FORMATS.glob("[a-z]*/[0-9]*") if path.is_dir())
WITH_PARTS = sorted(path for path in FORMATS.glob("parts/*/[0-9]*") if path.is_dir())


def revision(folder):
    connection = sqlite3.connect(folder / "catalogue.sqlite")
    (found,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    connection.close()
    return found


def assert_as_released(index, released):
    expected, info = json.loads(released.with_suffix(".json").read_text()), index.info()
    assert {Path(entry.path).name: entry.id for entry in index.pictures()} == expected["ids"]
    assert info.settings == cbir.Settings(**expected["settings"])
    for fact in ("features", "budget", "excludes", "removed"):
        assert getattr(info, fact) == expected[fact]
    for seed, inliers in enumerate(expected["inliers"]):
        best = index.query(painting(seed))[0]
        assert (best.relative_path, best.verified) == (f"{seed}.jpg", True)
        assert best.inliers >= 0.8 * inliers
    if "sightings" in expected:
        scores = [sighting.score for sighting in index.objects.find("spots", top=3)]
        assert scores == pytest.approx(expected["sightings"], abs=0.01)
        prediction = index.categories.predict("stripes", striped(99, 90))
        assert (prediction.label, prediction.score) == ("90", pytest.approx(expected["margin"], abs=0.01))


@pytest.mark.parametrize("released", sorted(FORMATS.glob("[0-9]*")), ids=lambda path: path.name)
def test_a_plain_index_opens_and_grows(released, tmp_path):
    index = cbir.Index.open(shutil.copytree(released, tmp_path / "index"))
    assert (len(index), index.check(), index.settings.threshold) == (3, 0, 0.2)
    for seed in range(3):
        best = index.query(painting(seed))[0]
        assert (names([best]), best.verified, best.relative_path) == ([f"{seed}.jpg"], True, f"{seed}.jpg")
    assert index.add(*paint(tmp_path / "photos", [3])).added == 1


@pytest.mark.parametrize("released", KINDS, ids=lambda path: f"{path.parent.name} {path.name}")
def test_every_kind_of_index_keeps_all_that_it_had(released, tmp_path):
    index = cbir.Index.open(shutil.copytree(released, tmp_path / "index"))
    assert (revision(index.folder), index.check()) == (REVISION, 0)
    assert_as_released(index, released)
    asked = {key: value for key, value in vars(index.settings).items() if key != "sampling"}
    assert cbir.Index.create(index.folder, cbir.Settings(**asked), exist_ok=True).settings == index.settings
    highest = index.pictures()[-1].id
    index.add(*paint(tmp_path / "photos", [30]))
    assert index.query(painting(30))[0].id > highest


@pytest.mark.parametrize("released", KINDS, ids=lambda path: f"{path.parent.name} {path.name}")
def test_on_read_only_media_it_answers_as_it_is(released, tmp_path, monkeypatch):
    folder = shutil.copytree(released, tmp_path / "index")
    before = contents(folder)
    make_read_only(monkeypatch)
    index = cbir.Index.open(folder)
    assert_as_released(index, released)
    assert index.check() == 0
    with pytest.raises(cbir.CbirError, match="cannot write"):
        index.add(*paint(tmp_path / "photos", [30]))
    assert contents(folder) == before


@pytest.mark.parametrize("released", WITH_PARTS, ids=lambda path: f"{path.parent.name} {path.name}")
def test_pages_frames_tiles_items_and_embeddings_are_all_kept(released, tmp_path):
    """Its neural model is not here, so the local features answer."""
    index = cbir.Index.open(shutil.copytree(released, tmp_path / "index"))
    assert (revision(index.folder), index.check()) == (REVISION, 0)
    found = [index.query(painting(seed), verified_only=True)[0] for seed in range(7)]
    assert [(best.key or best.relative_path, best.page) for best in found] == [
        ("0.jpg", None),
        ("pages.tif", 1),
        ("pages.tif", 2),
        ("film.mp4", None),
        ("film.mp4", None),
        ("large.jpg", None),
        ("shelf/6", None),
    ]
    assert found[3].time < 1.5 <= found[4].time
    assert names(index.query(painting(1), after=2020, before=2021)) == ["0.jpg"]
    (item,) = index.query(painting(1), where={"année": 1816})
    assert item.metadata == {"shop": "York", "année": 1816}
    assert Image.open(io.BytesIO(index.store.catalogue.thumbnail(item.id))).size == (320, 240)
    expected, (ids, vectors) = json.loads(released.with_suffix(".json").read_text()), index.embeddings()
    assert (ids.tolist(), vectors @ vectors[0]) == (expected["ids"], pytest.approx(expected["cosines"], abs=1e-3))


def test_the_present_format_has_its_indexes():
    assert {path.parent for path in FORMATS.rglob(REVISION)} == {
        path.parent.parent for path in FORMATS.rglob("catalogue.sqlite")
    }


def test_it_is_not_migrated_under_another_writer(tmp_path):
    from filelock import FileLock

    released = FORMATS / "tuned_copy/0001"
    folder = shutil.copytree(released, tmp_path / "index")
    with FileLock(folder / "writer.lock"):
        index = cbir.Index.open(folder)
        assert_as_released(index, released)
        assert revision(folder) == "0001"
    assert index.add(*paint(tmp_path / "photos", [30])).added == 1
    assert (revision(folder), len(index)) == (REVISION, 10)


# It dies at the given statement. With so small a cache, pages have reached the file by then.
_DIES_WHILE_MIGRATING = """
import itertools, os, signal, sqlite3, sys, cbir
steps, connect = itertools.count(), sqlite3.connect
def step(statement):
    if not statement.startswith(("SELECT", "PRAGMA")) and next(steps) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
def traced(*arguments, **options):
    connection = connect(*arguments, **options)
    connection.execute("PRAGMA cache_size = 1")
    connection.set_trace_callback(step)
    return connection
sqlite3.connect = traced
cbir.Index.open(sys.argv[1])
print(next(steps))
"""


def test_a_kill_during_the_migration_loses_nothing(tmp_path):
    released = FORMATS / "models/0001"

    def migrate(death):
        folder = shutil.copytree(released, tmp_path / str(death))
        command = [sys.executable, "-c", _DIES_WHILE_MIGRATING, folder, str(death)]
        return subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=False), folder

    left_as = set()
    for death in range(int(migrate(-1)[0].stdout) - 1, 0, -5):
        run, folder = migrate(death)
        assert run.returncode == -signal.SIGKILL
        left_as.add(revision(folder))
        assert_as_released(cbir.Index.open(folder), released)
    assert left_as == {"0001", REVISION}
