"""Failed writes and flipped bits: each gives one clear error, and never a crash or a wrong index."""

import contextlib
import errno
import itertools
import os
import random
import resource
import shutil
import sqlite3
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from sqlalchemy.exc import OperationalError

import cbir
from cbir.store.database import file_uri
from cbir.store.segment_files import checksum, stamp
from tests.support import answers, make_read_only, names, paint, painting, run_script, stored


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failures")
    paint(folder / "photos", range(4))
    (folder / "photos/notes.txt").write_text("no picture")
    index = cbir.Index.create(folder / "index", cbir.Settings(max_features=64))
    index.add(folder / "photos")
    return index


@pytest.fixture
def index(whole, tmp_path):
    return cbir.Index.open(shutil.copytree(whole.folder, tmp_path / "index"))


def segment_files(index):
    return sorted(file.stem for file in index.folder.glob("segments/*"))


def assert_no_partial_segment(index):
    assert segment_files(index) == sorted(2 * [row.name for row in index.store.catalogue.segments()])


@contextlib.contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_segment_that_is_cut_short_at_any_size_is_never_used(index, whole):
    largest = max(file.stat().st_size for file in index.folder.glob("segments/*"))
    for size in [*range(0, largest, 500), largest - 1]:
        index.store.catalogue.drop_segments()
        with pytest.raises(cbir.CbirError, match="free space"), files_of_at_most(size):
            index.add()
        assert segment_files(index) == []
        index.add()
        assert answers(index, [1]) == answers(whole, [1])


@pytest.mark.parametrize("job", ["add", "remove", "rebuild"])
def test_a_failure_at_every_write_leaves_a_sound_index(whole, tmp_path, monkeypatch, job):
    (new,), old = paint(tmp_path / "new", [9]), whole.pictures()[0].path
    work = {
        "add": lambda index: index.add(new),
        "remove": lambda index: len(index) == 3 or index.remove(old),
        "rebuild": lambda index: index.add(rebuild=cbir.Settings(max_features=32)),
    }[job]
    writes, failing = itertools.count(), -1

    def write(failure):
        if next(writes) == failing:
            raise failure

    def failing_as_disk_full(function):
        return lambda *arguments: write(OSError(errno.ENOSPC, "No space left on device")) or function(*arguments)

    full = sqlite3.OperationalError("database or disk is full")
    full.sqlite_errorcode = sqlite3.SQLITE_FULL

    class Connection(sqlite3.Connection):
        def commit(self):
            write(full) or super().commit()

        def backup(self, target):
            write(full) or super().backup(target)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda name, **options: connect(name, **options, factory=Connection))
    for name in ("fsync", "replace"):
        monkeypatch.setattr(os, name, failing_as_disk_full(getattr(os, name)))
    expected = cbir.Index.open(shutil.copytree(whole.folder, tmp_path / "undisturbed"))
    work(expected)
    for failing in range(next(writes)):
        index, writes = cbir.Index.open(shutil.copytree(whole.folder, tmp_path / str(failing))), itertools.count()
        with pytest.raises(cbir.CbirError, match="free space"):
            work(index)
        assert names(index.query(painting(1), verified_only=True)) == ["1.jpg"]
        work(index)
        index.add()
        assert (stored(index), index.pictures(), index.check()) == (stored(expected), expected.pictures(), 0)
        assert_no_partial_segment(index)
    assert failing >= 3


@pytest.mark.parametrize("suffix", ["faiss", "npy"])
@pytest.mark.parametrize("first", ["check", "query"])
def test_a_segment_that_was_checksummed_after_it_was_cut_short_is_rebuilt(index, whole, suffix, first):
    (row,) = index.store.catalogue.segments()
    stem = index.folder / "segments" / row.name
    os.truncate(stem.with_suffix(f".{suffix}"), 1500)
    index.store.catalogue.replace_segments(0, row.last_id, row._replace(checksum=checksum(stem), stamp=stamp(stem)))
    if first == "check":
        assert index.check() == 1
    assert answers(index, [1]) == answers(whole, [1])
    assert index.check() == 0


_FLIPS_BITS = """
import logging, pathlib, shutil, sys, cbir
logging.disable()
source, work, picture, *bits = sys.argv[1:]
catalogue, refused = pathlib.Path(source, "catalogue.sqlite").read_bytes(), 0
for bit in map(int, bits):
    shutil.rmtree(work, ignore_errors=True)
    damaged = bytearray(catalogue)
    damaged[bit // 8] ^= 1 << bit % 8
    pathlib.Path(shutil.copytree(source, work), "catalogue.sqlite").write_bytes(damaged)
    for job in (lambda i: i.query(picture), cbir.Index.info, cbir.Index.check, lambda i: i.remove(picture)):
        try:
            with cbir.Index.open(work) as index:
                job(index)
        except cbir.CbirError:
            refused += 1
        except Exception as error:
            raise SystemExit(f"bit {bit}: {error!r}")
print(refused)
"""


def test_a_flipped_bit_anywhere_gives_an_answer_or_a_clear_error(whole, tmp_path):
    content = (whole.folder / "catalogue.sqlite").read_bytes()
    used = [position for position, byte in enumerate(content) if byte]
    choices = random.Random(0)
    bits = [8 * position + choices.randrange(8) for position in choices.sample(used, 72)]
    assert int(run_script(_FLIPS_BITS, whole.folder, tmp_path / "work", whole.pictures()[0].path, *bits)) > 60


@pytest.mark.parametrize(
    ("text", "flipped"),
    [(b'"sampling"', b'"sampLing"'), (b"settings", b"settingr"), (b"16384", b"16284"), (b'": 64', b'": 65')],
)
def test_a_flipped_bit_in_the_state_is_damage(index, text, flipped):
    file = index.folder / "catalogue.sqlite"
    index.close()
    file.write_bytes(file.read_bytes().replace(text, flipped))
    with pytest.raises(cbir.DamagedIndexError):
        index.query(painting(1))


def test_a_word_outside_the_vocabulary_never_reaches_faiss(index, whole):
    with sqlite3.connect(index.folder / "catalogue.sqlite") as connection:
        (features,) = connection.execute("SELECT features FROM records WHERE picture_id = 2").fetchone()
        flipped = features[:1] + bytes([features[1] | 0x80]) + features[2:]
        connection.execute("UPDATE records SET features = ? WHERE picture_id = 2", [flipped])
    with pytest.raises(cbir.DamagedIndexError, match="picture 2"):
        index.remove(whole.pictures()[0].path)


def test_check_restores_a_picture_that_its_segment_hides(index, whole):
    with sqlite3.connect(index.folder / "catalogue.sqlite") as connection:
        connection.execute("INSERT INTO masked VALUES (2)")
    assert (index.check(), index.check()) == (1, 0)
    assert answers(index, [1]) == answers(whole, [1])


def test_a_mistake_in_a_statement_is_not_damage(index):
    with pytest.raises(OperationalError), index.store.database.reading() as connection:
        connection.exec_driver_sql("SELECT no_column FROM pictures")
    with sqlite3.connect(index.folder / "catalogue.sqlite") as connection:
        connection.execute("ALTER TABLE pictures RENAME COLUMN width TO widti")
    with pytest.raises(cbir.DamagedIndexError, match="width"):
        index.pictures()


def test_an_interrupted_commit_on_read_only_media_is_explained(index, tmp_path, monkeypatch):
    writer = sqlite3.connect(index.folder / "catalogue.sqlite", isolation_level=None)
    writer.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE records SET features = zeroblob(9000)")
    frozen = shutil.copytree(index.folder, tmp_path / "frozen")
    writer.close()
    with monkeypatch.context() as patch:
        make_read_only(patch)
        with pytest.raises(cbir.CbirError, match=r"interrupted.*read-only"):
            cbir.Index.open(frozen)
    assert stored(cbir.Index.open(frozen)) == stored(index)


def test_an_open_index_follows_its_folder(index, tmp_path):
    assert index.query(painting(1))[0].verified
    shutil.rmtree(index.folder)
    with pytest.raises(cbir.NoIndexError):
        index.query(painting(1))
    cbir.Index.create(index.folder).add(*paint(tmp_path / "other", [7]))
    assert names(index.query(painting(1))) == names(index.pictures()) == ["7.jpg"]


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (PureWindowsPath(r"\\nas\photos\my index\c.sqlite"), "file:////nas/photos/my%20index/c.sqlite?mode=rw"),
        (PureWindowsPath(r"C:\index\c.sqlite"), "file:///C:/index/c.sqlite?mode=rw"),
        (PurePosixPath("/a?b#c/100%"), "file:///a%3Fb%23c/100%25?mode=rw"),
    ],
)
def test_sqlite_is_never_given_a_host(path, uri):
    assert file_uri(path, "rw") == uri
