"""What only a large index has: a scan file beside each segment, and a search among few candidates."""

import itertools
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import cbir
from cbir.core.records import EMBEDDING, FEATURE, Record
from cbir.search import candidates
from cbir.search.fusion import cosines_with
from cbir.search.nearest import nearest_slots
from cbir.store import postings, snapshot
from cbir.store.edits import Edits
from cbir.store.rows import NewPicture
from cbir.store.segment import MOST_SLOTS, Segment
from cbir.store.segment_files import FEWEST_QUANTISED
from cbir.store.snapshot import Snapshot
from cbir.tuning.stand_ins import stand_ins
from tests.support import names, paint, painting


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Six paintings among enough stand-ins for a scan file."""
    folder = tmp_path_factory.mktemp("large")
    settings = cbir.Settings(max_features=32)
    others, index = (cbir.Index.create(folder / name, settings) for name in ("others", "index"))
    others.add(paint(folder / "unrelated", range(100, 130)), workers=1)
    made = stand_ins([record for _, record in others.store.catalogue.records()], FEWEST_QUANTISED)
    index.add(*paint(folder / "photos", range(3)), workers=1)
    index.store.catalogue.commit(Edits(added=[NewPicture(f"/nowhere/{n}.jpg", each) for n, each in enumerate(made)]))
    index.add(*paint(folder / "photos", range(3, 6)), workers=1)
    return index.folder


@pytest.fixture
def index(built, tmp_path, monkeypatch):
    monkeypatch.setattr(snapshot, "LARGE_FEATURES", 0)
    monkeypatch.setattr(candidates, "_BY_VOTES", 20)
    monkeypatch.setattr(candidates, "_BY_DESCRIPTORS", 20)
    return cbir.Index.open(shutil.copytree(built, tmp_path / "index"))


def test_few_candidates_hold_the_answer_and_any_number_of_results_can_be_had(index, built):
    assert index.searcher.view().snapshot.segments[0].quantised
    for seed in (1, 4):
        best = index.query(painting(seed).rotate(10))[0]
        assert (names([best]), best.verified) == ([f"{seed}.jpg"], True)
    assert index.query(ImageOps.mirror(painting(2)))[0].mirrored
    assert "too little detail" in index.query(Image.new("RGB", (99, 99), "blue")).hint
    index.remove(built.parent / "photos/1.jpg")
    everything = index.query(painting(1), top=10_000)
    assert len({result.id for result in everything}) == len(index) == FEWEST_QUANTISED + 5
    assert len(index.query(painting(1), top=50, within="/nowhere")) == 50


def test_a_damaged_or_lost_scan_file_is_rebuilt(index):
    for spoil in (lambda file: file.write_bytes(file.read_bytes()[:-9] + b"different"), lambda file: file.unlink()):
        spoil(next(index.folder.rglob("*.scan")))
        assert cbir.Index.open(index.folder).check() == 1
    assert names(index.query(painting(2), top=1)) == ["2.jpg"]


def test_a_copied_index_is_read_whole_only_until_its_next_scan(index, monkeypatch):
    monkeypatch.setattr(postings, "_ALWAYS_CHECKED_FEATURES", 0)
    for file in index.folder.rglob("*.faiss"):
        file.touch()
    index.add()
    monkeypatch.setattr(postings, "checksum", lambda stem: pytest.fail("it was read whole"))
    assert names(cbir.Index.open(index.folder).query(painting(2), top=1)) == ["2.jpg"]


def test_the_nearest_embeddings_of_the_live_pictures_are_found(tmp_path):
    random, nothing = np.random.default_rng(0), np.empty(0, FEATURE)
    vectors = random.normal(0, 20, (40, 126))[random.integers(40, size=5000)] + random.normal(0, 20, (5000, 126))
    vectors = vectors.clip(-127, 127).astype(np.int8)
    records = (Record((1, 1), nothing, np.empty(0, int), {EMBEDDING: vector}) for vector in vectors)
    (in_memory := Segment.build(enumerate(records), 4, {EMBEDDING: 126})).write(tmp_path / "segment")
    stored = Segment.open(tmp_path / "segment", {EMBEDDING: 126})
    for segment, masked in itertools.product((stored, in_memory), ((), np.arange(0, 5000, 2), np.arange(4900))):
        some = Snapshot([segment], masked)
        for query in vectors[:5]:
            near = nearest_slots({EMBEDDING: query}, (EMBEDDING,), 200, some)
            nearest = np.argsort(-np.where(some.live, cosines_with(query, EMBEDDING, some), -2))[:10]
            assert (len(near) <= 200, some.live[near].all(), np.isin(nearest, near).all()) == (True, True, True)


def test_the_last_slot_of_a_full_segment_is_found():
    """Its postings' ids have their sign bit set."""
    empty = Record((1, 1), np.empty(0, FEATURE), np.empty(0, int), {})
    last = Record((1, 1), np.zeros(1, FEATURE), np.zeros(1, int), {})
    hits = Snapshot.of([*[empty] * (MOST_SLOTS - 1), last], 4).search(np.zeros((1, 1), int), np.zeros((1, 1), "u8"), 0)
    assert hits.slot.tolist() == [MOST_SLOTS - 1]
