import io
import json
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.store import postings
from tests.support import ENVIRONMENT, contents, jpeg, paint, painting


def keys(answer):
    return [result.key for result in answer]


@pytest.fixture(params=[False, True], ids=["standard", "compact"])
def either(tmp_path, request):
    with cbir.Index.create(tmp_path / "index", cbir.Settings(compact=request.param)) as index:
        yield index


@pytest.fixture
def index(tmp_path):
    with cbir.Index.create(tmp_path / "index") as index:
        yield index


def test_an_item_is_found_by_another_reader_as_soon_as_it_is_put_replaced_or_deleted(either):
    reader, metadata = cbir.Index.open(either.folder), {"title": "Été <b>", "tags": ["a", 1], "shelf": {"row": None}}
    for key, image in (("bytes", jpeg(0)), ("array", np.asarray(painting(1))), ("pil", painting(2)), ("twin", jpeg(0))):
        assert either.put(key, image, metadata) == reader.item(key).id
    best = reader.query(painting(1))[0]
    assert (best.key, best.metadata, best.verified, best.path, best.relative_path) == (
        "array",
        metadata,
        True,
        None,
        None,
    )
    assert sorted(keys(reader.query(painting(0), verified_only=True))) == ["bytes", "twin"]

    either.put("bytes", jpeg(3))
    assert keys(reader.query(painting(0), verified_only=True)) == ["twin"]
    assert (reader.query(painting(3))[0].key, reader.item("bytes").metadata) == ("bytes", None)
    assert (either.delete("twin"), either.delete("twin"), reader.item("twin")) == (True, False, None)
    assert (len(reader.query(painting(0), verified_only=True)), len(reader), reader.check()) == (0, 3, 0)
    assert sorted(keys(reader.query(painting(0), where={"tags": 1}))) == ["array", "pil"]


def test_any_string_is_a_key_and_none_clashes_with_a_file(index, tmp_path):
    (path,) = paint(tmp_path / "photos", [0])
    index.add(tmp_path / "photos")
    odd = [str(path), "a/b", "a\\b", "a", "A", " a", "\0", "item:", "'; DROP TABLE pictures", "猫" * 341]
    for key in odd:
        index.put(key, painting(1, (64, 48)))
    assert [entry.key for entry in index.pictures()] == [None, *odd]
    assert index.add().unchanged == 1
    assert index.remove(tmp_path / "photos") == 1
    assert (index.add().to_dict(), index.info().items) == (cbir.Report().to_dict(), len(odd))


@pytest.mark.parametrize(
    ("key", "metadata", "message"),
    [
        ("", None, "the key has 0 bytes"),
        ("é" * 513, None, "the key has 1,026 bytes: give from 1 to 1,024"),
        (7, None, "give a string"),
        ("\udcff", None, "not valid Unicode"),
        ("k", ["a"], "give a dictionary"),
        ("k", {"a": float("nan")}, "not JSON"),
        ("k", {"a": b"x"}, "not JSON"),
        ("k", {"a": "x" * 70_000}, "the limit is 65,536"),
        ("k", {"a": json.loads("[" * 40 + "]" * 40)}, "nested more than the limit"),
    ],
)
def test_a_bad_key_or_metadata_is_refused(index, key, metadata, message):
    with pytest.raises(cbir.UsageError, match=message):
        index.put(key, jpeg(0), metadata)


def test_a_bad_picture_leaves_the_item_that_had_its_key(index):
    index.put("k", jpeg(0), {"n": 1})
    with pytest.raises(cbir.PictureError, match="truncated"):
        index.put("k", jpeg(1)[:2000], {"n": 2})
    assert index.query(painting(0))[0].metadata == {"n": 1}


def test_no_pixels_are_kept_but_for_a_thumbnail_which_counts(index):
    plain = index.put("plain", jpeg(0))
    before = index.info().bytes
    shown = index.put("plain", jpeg(0), thumbnail=True)
    kept = index.store.catalogue.thumbnail(shown)
    assert (Image.open(io.BytesIO(kept)).size, index.store.catalogue.thumbnail(plain)) == ((320, 240), None)
    assert index.info().bytes - before == pytest.approx(len(kept), abs=2000)


def test_many_are_put_from_a_generator_and_bad_ones_cost_only_themselves(index):
    def items():
        buffer = np.empty((240, 320, 3), np.uint8)
        for seed in range(3):
            buffer[:] = painting(seed)
            yield f"k{seed}", buffer, {"seed": seed}
        yield from [("text", b"hello"), ("none", None), ("", jpeg(4)), ("cut", Image.open(io.BytesIO(jpeg(4)[:2000])))]
        yield "k2", jpeg(5)

    index.put("k0", jpeg(9))
    report = index.put_many(items())
    assert (report.added, report.updated, sorted(s.path for s in report.skipped)) == (2, 1, ["", "cut", "none", "text"])
    assert [keys(index.query(painting(seed), verified_only=True)) for seed in (0, 1, 2, 5)] == [
        ["k0"],
        ["k1"],
        [],
        ["k2"],
    ]
    assert index.put_many({"k9": painting(9)}).added == 1


def test_what_needs_the_pixels_again_is_refused_and_pruning_keeps_everything_else(
    index, tmp_path, dinov2, quick_tuning
):
    index.add(paint(tmp_path / "photos", range(2)))
    index.put_many([(f"k{seed}", jpeg(seed), {"seed": seed}) for seed in range(2, 6)], thumbnail=True)
    before, entries = contents(index.folder), index.pictures()
    for options, job in (
        ({"rebuild": cbir.Settings(max_features=64)}, "a rebuild"),
        ({"model": dinov2}, "a new model"),
    ):
        with pytest.raises(
            cbir.CbirError, match=f"{job} needs the pixels again, and the index keeps none of its 4 items"
        ):
            index.add(**options)
    assert contents(index.folder) == before

    evidence, limit = cbir.Evidence(queries=4), 145_000
    assert index.tuner.apply(index.tuner.plan(cbir.Budget(limit), evidence=evidence), confirm=True).bytes <= limit
    assert (index.pictures(), bool(index.store.catalogue.thumbnail(entries[-1].id))) == (entries, True)
    assert keys(index.query(painting(3), where={"seed": [3, 4]}, verified_only=True)) == ["k3"]
    roomy = index.tuner.plan(cbir.Budget(10**7), evidence=evidence)
    assert (index.settings.compact, roomy.reads_pictures) == (True, False)


def test_settings_that_are_learnt_from_a_collection_need_one_first(tmp_path):
    with pytest.raises(cbir.CbirError, match="first add a sample"):
        cbir.Index.create(tmp_path, cbir.Settings(vocabulary="own")).put("k", jpeg(0))


def test_single_puts_from_threads_are_sealed_and_merged_as_they_go(index, monkeypatch):
    monkeypatch.setattr(postings, "_SMALL_FEATURES", 1000)
    with ThreadPoolExecutor(3) as threads:
        found = threads.map(lambda n: (index.put(str(n), painting(n)), index.query(painting(n))[0].key)[1], range(15))
        assert list(found) == list(map(str, range(15)))
    sealed = index.store.catalogue.segments()
    assert (1 <= len(sealed) <= 3, sum(row.pictures for row in sealed) >= 12) == (True, True)
    for number in range(10):
        index.delete(str(number))
    assert (len(index.store.catalogue.masked_ids()) <= 1, index.check()) == (True, 0)


_WRITER = """
import itertools, sys, cbir
from cbir.store import postings
from tests.support import painting
postings._SMALL_FEATURES = 300
index, picture = cbir.Index.open(sys.argv[1]), painting(0, (96, 72))
for number in itertools.count():
    index.put(key := f"{sys.argv[2]} {number}", picture, {"key": key})
    print(key, flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_no_acknowledged_item_is_lost_when_concurrent_writers_are_killed(index):
    acknowledged, chance = [], random.Random(0)
    for turn in range(2):
        command = [sys.executable, "-c", _WRITER, index.folder]
        writers = [subprocess.Popen([*command, f"{turn}.{n}"], stdout=subprocess.PIPE, env=ENVIRONMENT) for n in (0, 1)]
        acknowledged += [writer.stdout.readline() for writer in writers]
        for writer in writers:
            time.sleep(chance.uniform(0.1, 0.4))
            writer.kill()
            acknowledged += writer.stdout.readlines()
            assert writer.wait() == -signal.SIGKILL
    stored = {entry.key: entry.metadata["key"] for entry in index.pictures()}
    assert [key for key in map(bytes.decode, acknowledged) if stored.get(key.strip()) != key.strip()] == []
    assert index.check() == 0
