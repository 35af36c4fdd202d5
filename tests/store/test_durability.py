"""Crashes, full disks, damage and other processes."""

import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

import cbir
from cbir.store import migrate, postings, schema
from tests.support import COMMAND, ENVIRONMENT, answers, make_read_only, names, paint, painting, run_process, stored


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A folder of pictures, and an index of it that nothing interrupted."""
    folder = tmp_path_factory.mktemp("collection")
    paint(folder / "photos", range(150))
    whole = cbir.Index.create(folder / "index")
    whole.add(folder / "photos")
    return folder / "photos", whole


@pytest.fixture
def index(tmp_path):
    index = cbir.Index.create(tmp_path / "index")
    index.add(*paint(tmp_path / "photos", range(3)))
    return index


def test_the_migrations_lead_to_the_schema(index):
    assert ScriptDirectory(str(migrate.MIGRATIONS)).get_current_head() == schema.REVISION
    with index.store.database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_kills_at_random_moments_lose_only_time(collection, tmp_path):
    photos, whole = collection
    index, moments = cbir.Index.create(tmp_path), random.Random(0)
    index.add(photos / "0.jpg")
    # Frequent commits and small segments, so that the kills fall among them.
    script = (
        "import cbir.cli, cbir.indexing.writer as i; i._SECONDS_A_COMMIT = 0.02; i._FEATURES_A_SEGMENT = 4000; "
        "cbir.cli.main()"
    )
    interrupted = 0
    for sent in [signal.SIGKILL, signal.SIGINT] * 2:
        before = len(index)
        command = [COMMAND[0], "-c", script, "index", photos, "--index", tmp_path]
        with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as run:
            while len(index) == before and run.poll() is None:
                time.sleep(0.005)
            time.sleep(moments.uniform(0, 0.05))
            run.send_signal(sent)
            assert b"Traceback" not in run.communicate(timeout=60)[1]  # which also waits for the workers to go
        interrupted += len(index) < len(whole)
        assert names(cbir.Index.open(tmp_path).query(painting(0), top=1)) == ["0.jpg"]
    assert interrupted
    committed = len(index)
    assert index.add(photos).unchanged == committed
    assert stored(index) == stored(whole)
    assert answers(index, range(5)) == answers(whole, range(5))


@pytest.mark.parametrize("limit", [300_000, 900_000])
def test_a_full_disk_is_reported_and_the_next_run_goes_on(collection, tmp_path, limit):
    photos, whole = collection
    index = cbir.Index.create(tmp_path)
    index.add(photos / "0.jpg")
    done = run_process(
        "index",
        photos,
        "--index",
        tmp_path,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert "free space" in done.err
    assert names(index.query(painting(0), top=1)) == ["0.jpg"]
    index.add()
    assert stored(index) == stored(whole)


def test_queries_run_while_another_process_writes(collection, tmp_path):
    photos, whole = collection
    index = cbir.Index.create(tmp_path)
    index.add(photos / "0.jpg")
    for arguments in (["index", photos], ["remove", *photos.glob("1??.jpg")], ["index", "--rebuild", "--seed", "1"]):
        with subprocess.Popen([*COMMAND, *arguments, "--index", tmp_path], env=ENVIRONMENT) as writer:
            while writer.poll() is None:
                assert names(index.query(painting(0), verified_only=True)) == ["0.jpg"]
                time.sleep(0.01)
        assert writer.returncode == 0
    assert len(index.query(painting(0), top=1000)) == len(whole) - 50


def test_a_second_writer_is_refused_at_once(index, tmp_path):
    with index.store.locked():
        done = run_process("index", "--index", index.folder)
        with pytest.raises(cbir.IndexBusyError):
            cbir.Index.open(index.folder).remove(tmp_path / "photos")
    assert (done.status, "another process is writing" in done.err) == (1, True)


def test_threads_share_an_index(index):
    expected, found = answers(index, range(3)), []
    threads = [threading.Thread(target=lambda: found.append(answers(index, range(3)))) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [expected] * 4


def test_a_read_only_index_answers(index, tmp_path, monkeypatch):
    expected = answers(index, [1])
    copy = shutil.copytree(index.folder, tmp_path / "disc")
    (copy / "writer.lock").unlink(missing_ok=True)
    make_read_only(monkeypatch)
    before = {path: path.stat().st_mtime_ns for path in [copy, *copy.rglob("*")]}
    assert answers(cbir.Index.open(copy), [1]) == expected
    assert {path: path.stat().st_mtime_ns for path in [copy, *copy.rglob("*")]} == before


def flip_bytes(file):
    """Damage that leaves the size and the date as they were."""
    status, data = file.stat(), bytearray(file.read_bytes())
    data[-500:] = bytes(255 - byte for byte in data[-500:])
    file.unlink()
    file.write_bytes(data)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("suffix", ["faiss", "npy"])
@pytest.mark.parametrize("damage", [os.unlink, flip_bytes, lambda file: os.truncate(file, 50)])
def test_a_damaged_segment_is_rebuilt(index, suffix, damage):
    expected = answers(index, range(3))
    index.close()
    damage(*index.folder.glob(f"segments/*.{suffix}"))
    assert answers(index, range(3)) == expected
    assert index.check() == 0


def test_check_finds_what_a_query_trusts(index, cli, monkeypatch):
    monkeypatch.setattr(postings, "_ALWAYS_CHECKED_FEATURES", 0)
    flip_bytes(*index.folder.glob("segments/*.faiss"))
    rebuilt = [cli("info", "--check", "--json", "--index", index.folder).json["rebuilt_segments"] for _ in range(2)]
    assert rebuilt == [1, 0]


@pytest.mark.parametrize("part", ["pages", "features", "settings"])
def test_check_reports_a_catalogue_that_is_damaged_inside(index, part):
    file = index.folder / "catalogue.sqlite"
    data, (features, *_) = file.read_bytes(), next(iter(stored(index).values()))
    index.close()
    pattern = {"pages": data[-8192:], "features": features[-12:], "settings": b'"sampling": '}[part]
    file.write_bytes(data.replace(pattern, b"U" * len(pattern)))
    with pytest.raises(cbir.DamagedIndexError):
        cbir.Index.open(index.folder).check()


def test_many_small_additions_leave_few_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(postings, "_SMALL_FEATURES", 0)
    index, most = cbir.Index.create(tmp_path / "index"), 0
    for path in paint(tmp_path / "photos", range(12)):
        index.add(path)
        most = max(most, len(list(index.folder.glob("segments/*.faiss"))))
    assert 1 < most <= 3
    fresh = cbir.Index.create(tmp_path / "fresh")
    fresh.add(tmp_path / "photos")
    assert answers(index, range(12)) == answers(fresh, range(12))


def test_an_index_is_never_made_over_the_users_own_folders(tmp_path):
    (picture,) = paint(tmp_path / "staging", [1])
    with pytest.raises(cbir.CbirError, match="holds other files"):
        cbir.Index.create(tmp_path)
    assert picture.exists()


def test_a_script_needs_no_main_guard(tmp_path):
    paint(tmp_path / "photos", range(3))
    (tmp_path / "script.py").write_text("import cbir\nprint(cbir.Index.create('index').add('photos', workers=2).added)")
    assert subprocess.check_output([COMMAND[0], "script.py"], cwd=tmp_path, env=ENVIRONMENT, text=True) == "3\n"
