import numpy as np
import pytest

from cbir.store.schema import CorruptDataError
from cbir.store.segment import Segment, segment_bytes
from cbir.store.snapshot import NO_WORD, Snapshot
from tests.support.records import WORDS, bits, record

DIMENSIONS = {"colour": 2}
FIRST, SECOND = record([5, 5, 9], [0, bits(4), 0], colour=(3, 4)), record([9, 5], [bits(2), bits(5)], colour=(-7, 1))


def found(snapshot, words, radius, **options):
    """Lookup, picture id, feature number and distance of each hit of zero signatures."""
    words = np.array(words)
    hits = snapshot.search(words, np.zeros(words.shape, np.uint64), radius, **options)
    return sorted(zip(hits.lookup, snapshot.ids[hits.slot], hits.number, hits.distance, strict=True)), hits.is_complete


def test_a_search_finds_the_postings_of_a_word_within_the_radius(tmp_path):
    built = Segment.build([(11, FIRST), (12, SECOND)], WORDS, DIMENSIONS)
    built.write(tmp_path / "name")
    for segment in (built, Segment.open(tmp_path / "name", DIMENSIONS)):
        snapshot = Snapshot([segment])
        assert found(snapshot, [[5, 9]], 4) == ([(0, 11, 0, 0), (0, 11, 1, 4), (1, 11, 2, 0), (1, 12, 0, 2)], True)
        assert found(snapshot, [[NO_WORD, 6]], 64) == ([], True)
        assert snapshot.list_lengths[[5, 6, 9]].tolist() == [3, 0, 2]
        assert snapshot.descriptors("colour")[0].tolist() == [[3, 4], [-7, 1]]
    size = sum(file.stat().st_size for file in tmp_path.iterdir())
    assert segment_bytes(2, 5, WORDS, 2, DIMENSIONS) == pytest.approx(size, abs=128)


def test_several_segments_are_one_collection_less_the_masked():
    segments = [Segment.build([numbered], WORDS, DIMENSIONS) for numbered in ((11, FIRST), (12, SECOND))]
    assert found(Snapshot(segments), [[9]], 64)[0] == [(0, 11, 2, 0), (0, 12, 0, 2)]
    assert found(Snapshot(segments, masked_ids=[11]), [[9]], 64)[0] == [(0, 12, 0, 2)]


def test_a_budget_leaves_out_the_features_with_the_longest_lists():
    snapshot = Snapshot.of([record([1] * 100 + [2] * 5 + [3])], WORDS)
    hits, is_complete = found(snapshot, [[1], [2], [3]], 0, most_hits=50)
    assert ([lookup for lookup, *_ in hits], is_complete) == ([1] * 5 + [2], False)


def test_long_lists_with_few_hits_are_searched_whole():
    snapshot = Snapshot.of([record([1] * 40 + [2] * 40 + [3] * 40, ([0] + [bits(30)] * 39) * 3)], WORDS)
    assert found(snapshot, [[1], [2], [3]], 0, most_hits=50) == ([(0, 0, 0, 0), (1, 0, 40, 0), (2, 0, 80, 0)], True)


def test_a_word_past_the_last_list_is_refused():
    with pytest.raises(CorruptDataError):
        Segment.build([(1, record([WORDS]))], WORDS, DIMENSIONS)
