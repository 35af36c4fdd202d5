"""The compact form is a full index."""

import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cbir
from cbir.core.compact import coarsened, pack_record
from cbir.core.geometry import geometry_steps
from cbir.core.records import FEATURE, Record
from cbir.store.segment import Segment
from tests.support import contents, make_read_only, names, paint, painting, record_bytes, stored

COMPACT = cbir.Settings(max_features=100, compact=True)
LEVELS = {"two bits": (8, (3, 25, 55, 99)), "signs": (16, (-32, 32))}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compact")
    cbir.Index.create(folder / "index", COMPACT).add(paint(folder / "photos", range(40))[0].parent)
    return folder


@pytest.fixture
def index(original, tmp_path):
    return cbir.Index.open(shutil.copytree(original / "index", tmp_path / "index"))


@given(st.integers(0, 2**32), st.integers(0, 40))
def test_packing_rounds_once_and_by_little(seed, count):
    random = np.random.default_rng(seed)
    features = np.frombuffer(random.bytes(count * FEATURE.itemsize), FEATURE).copy()
    features["word"] %= 2**14
    descriptors = {name: random.integers(-127, 128, size, np.int8) for name, (size, _) in LEVELS.items()}
    record = Record((640, 480), features, np.sort(random.permutation(count + seed % 3)[:count]), descriptors)
    once = coarsened(record, LEVELS)
    assert record_bytes(coarsened(once, LEVELS)) == record_bytes(once)
    assert once.features[["word", "signature"]].tolist() == features[["word", "signature"]].tolist()
    assert once.ranks.tolist() == record.ranks.tolist()
    errors = np.subtract(geometry_steps(once.features["geometry"]), geometry_steps(features["geometry"]), dtype=int)
    assert (abs(errors).T <= (4, 4, 2, 2)).all()
    assert (features["saliency"] - once.features["saliency"] <= 25).all()
    for name, (_, values) in LEVELS.items():
        nearest = abs(np.subtract.outer(descriptors[name], values, dtype=int)).min(axis=1)
        assert abs(descriptors[name] - once.descriptors[name].astype(int)).tolist() == nearest.tolist()
    assert len(pack_record(replace(record, ranks=np.arange(count)), LEVELS)) == 4 + 13 * count


def test_it_is_one_file_of_little_more_than_its_features(index):
    assert [path.name for path, data in contents(index.folder).items() if data] == ["catalogue.sqlite"]
    assert index.info().bytes < 18_000 + 40 * (13 * 100 + 96 + 160)


def test_it_finds_and_outlines_a_crop_on_read_only_media(index, monkeypatch):
    make_read_only(monkeypatch)
    best = cbir.Index.open(index.folder).query(painting(17).crop((60, 40, 260, 200)))[0]
    assert (names([best]), best.verified) == (["17.jpg"], True)
    assert np.array(best.region) == pytest.approx(np.array([(60, 40), (260, 40), (260, 200), (60, 200)]), abs=4)


def test_adding_editing_moving_and_removing_leave_what_a_fresh_build_has(tmp_path):
    paths = paint(tmp_path / "photos", range(20))
    index = cbir.Index.create(tmp_path / "index", COMPACT)
    index.add(tmp_path / "photos")
    reader = cbir.Index.open(index.folder)
    assert names(reader.query(painting(3), top=1)) == ["3.jpg"]
    painting(50).save(paths[3])
    for path in paths[4:7]:
        path.unlink()
    paint(tmp_path / "photos/new", [51])
    paths[8].rename(tmp_path / "photos/new/moved.jpg")
    index.add()
    fresh = cbir.Index.create(tmp_path / "fresh", COMPACT)
    fresh.add(tmp_path / "photos")
    assert (stored(index), index.check()) == (stored(fresh), 0)
    found = [names(reader.query(painting(seed), verified_only=True)) for seed in (3, 4, 50, 51, 8)]
    assert found == [[], [], ["3.jpg"], ["51.jpg"], ["moved.jpg"]]


def test_a_reader_builds_its_lists_again_only_when_many_of_its_pictures_are_gone(index, original, monkeypatch):
    index.query(painting(0))
    built, build = [], Segment.build
    monkeypatch.setattr(Segment, "build", lambda *arguments: built.append(1) or build(*arguments))
    index.store.catalogue.commit(effort=cbir.Effort(shortlist=20))
    assert (names(index.query(painting(0), top=1)), built) == (["0.jpg"], [])
    index.remove(original / "photos/0.jpg")
    assert (len(index.query(painting(0), verified_only=True)), built) == (0, [])
    index.remove(original / f"photos/{seed}.jpg" for seed in range(1, 8))
    assert (names(index.query(painting(9), top=1)), built) == (["9.jpg"], [1])


def test_it_is_pruned_further_without_its_pictures_and_an_open_reader_follows(tmp_path):
    index = cbir.Index.create(tmp_path / "index", COMPACT)
    index.add(paint(tmp_path / "photos", range(12)))
    shutil.rmtree(tmp_path / "photos")
    before = index.query(painting(2))[0].inliers
    info = index.tuner.apply(index.tuner.plan(cbir.Budget(24_000)), confirm=True)
    assert info.bytes <= 24_000
    assert 4 < index.query(painting(2))[0].inliers <= info.settings.max_features < before


@pytest.mark.parametrize(
    "damage", ["UPDATE blocks SET data = substr(data, 2)", "DELETE FROM blocks WHERE number = 1", "DELETE FROM folders"]
)
def test_damage_is_reported(index, damage):
    with sqlite3.connect(index.folder / "catalogue.sqlite") as connection:
        connection.execute(damage)
    connection.close()
    for use in (index.check, lambda: index.query(painting(20))):
        with pytest.raises(cbir.DamagedIndexError):
            use()


def test_a_folder_is_forgotten_with_its_last_picture(index, tmp_path):
    index.add(paint(tmp_path / "album", [60])[0].parent)
    (tmp_path / "album").rename(tmp_path / "renamed")
    index.add(tmp_path / "renamed")
    with index.store.database.reading() as connection:
        folders = connection.exec_driver_sql("SELECT path FROM folders").scalars().all()
    assert sorted(path.split(b"/")[-2] for path in folders) == [b"photos", b"renamed"]


def test_objects_and_duplicates_are_found_in_it(tmp_path):
    (views := tmp_path / "views").mkdir()
    for turn in range(12):
        painting(0).rotate(7 * turn).save(views / f"{turn}.jpg")
    paths = paint(tmp_path / "photos", range(8))
    painting(5).crop((30, 20, 290, 220)).save(tmp_path / "photos/crop.jpg", quality=70)
    index = cbir.Index.create(tmp_path / "index", replace(COMPACT, max_features=300))
    index.add(tmp_path / "photos")
    index.objects.train("first", views, paint(tmp_path / "others", range(50, 62)))
    assert index.objects.find("first", top=1)[0].path == str(paths[0])
    assert [names(group.pictures) for group in index.duplicates()] == [["5.jpg", "crop.jpg"]]


def test_the_form_changes_only_by_a_rebuild(cli, index):
    assert "built with --compact" in cli("index", "--no-compact").err
    cli("index", "--no-compact", "--rebuild")
    assert (index.settings.compact, index.check(), len(list(index.folder.rglob("*.faiss")))) == (False, 0, 1)
    cli("index", "--compact", "--rebuild")
    assert (names(index.query(painting(9), top=1)), list(index.folder.rglob("*.faiss"))) == (["9.jpg"], [])
