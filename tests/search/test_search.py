import collections
import math
import random
import shutil

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import cbir
from cbir.describe.query import query_passes
from cbir.search import lookup
from cbir.store import snapshot as snapshot_module
from cbir.store.snapshot import Snapshot
from tests.support import DATA, names, needs_shared_data, paint, painting
from tests.support.copies import COPIES, jpeg
from tests.support.datasets import retrieval_scores, searcher
from tests.support.scenes import dotted_page, photographed, text_page

SOURCES = ["astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png"]


@pytest.mark.parametrize("kind", COPIES)
@pytest.mark.parametrize("name", SOURCES)
def test_a_copy_finds_its_source(photos, photo_index, name, kind):
    (only,) = photo_index.query(COPIES[kind](Image.open(photos / name)), verified_only=True)
    assert (only.path, only.mirrored) == (str(photos / name), kind == "mirrored")
    assert (only.width, only.height) == Image.open(photos / name).size


@pytest.mark.parametrize("turns", range(4))
def test_a_crop_is_located_corner_by_corner(photos, photo_index, turns):
    crop = Image.open(photos / "motorcycle_left.png").crop((300, 150, 520, 310)).rotate(90 * turns, expand=True)
    best = photo_index.query(jpeg(crop, 50))[0]
    corners = np.roll([(300, 150), (520, 150), (520, 310), (300, 310)], -turns, axis=0)
    assert names([best]) == ["motorcycle_left.png"]
    assert np.abs(best.region - corners).max() < 5


def test_a_mirrored_crop_is_located(photos, photo_index):
    best = photo_index.query(ImageOps.mirror(Image.open(photos / "astronaut.png").crop((100, 50, 350, 300))))[0]
    assert np.abs(np.subtract(best.region, [(350, 50), (100, 50), (100, 300), (350, 300)])).max() < 5


def test_a_box_is_located_and_its_matches_are_in_whole_picture_pixels(photos, photo_index):
    best = photo_index.query(photos / "coffee.png", box=(150, 20, 420, 300))[0]
    assert np.abs(np.subtract(best.region, [(150, 20), (420, 20), (420, 300), (150, 300)])).max() < 5
    assert np.median(np.abs(best.matches[:, :2] - best.matches[:, 2:])) < 1


def test_every_kind_of_source_gives_the_same_answer(photos, photo_index):
    path = photos / "chelsea.png"
    expected = photo_index.query(path).results
    for source in (str(path), path.read_bytes(), Image.open(path), np.asarray(Image.open(path))):
        assert photo_index.query(source).results == expected


def test_scores_fall_and_tell_verified_from_not(photos, photo_index):
    answer = photo_index.query(photos / "rocket.jpg", top=100)
    scores = [result.score for result in answer]
    assert len(answer) == len(photo_index)
    assert scores == sorted(scores, reverse=True)
    assert [result.score > 0.5 for result in answer] == [result.verified for result in answer]
    assert (answer[1].verified, answer[1].region, answer[1].inliers) == (False, None, 0)


def test_an_unrelated_picture_has_no_match(photo_index):
    assert [len(photo_index.query(painting(seed), verified_only=True)) for seed in range(10)] == [0] * 10


def test_other_words_in_the_same_font_are_no_match_but_a_crop_of_a_page_is(tmp_path):
    def page(seed):
        image, letters = Image.new("RGB", (900, 1200), "white"), random.Random(seed)
        lines = ("".join(letters.choices("eetaoinshrdlu   ", k=55)) for _ in range(36))
        ImageDraw.Draw(image).text((60, 60), "\n".join(lines), "black", font_size=26)
        return image

    for seed in range(4):
        page(seed).save(tmp_path / f"{seed}.png")
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path)
    assert [names(index.query(page(seed), verified_only=True)) for seed in range(4, 8)] == [[]] * 4
    assert names(index.query(page(2).crop((100, 200, 700, 700)), verified_only=True)) == ["2.png"]


def test_a_photo_in_a_window_finds_the_photo_before_other_such_windows(photos, tmp_path):
    def window(content):
        frame = painting(99, (1000, 750))
        frame.paste(content.resize((720, 540)), (140, 105))
        return frame

    for seed in range(3):
        window(painting(seed)).save(tmp_path / f"{seed}.png")
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path, photos / "chelsea.png")
    assert names(index.query(window(Image.open(photos / "chelsea.png")), top=1)) == ["chelsea.png"]


@pytest.mark.parametrize("method", ["votes", "bof"])
def test_an_index_of_one_picture_finds_it(tmp_path, method):
    index = cbir.Index.create(tmp_path / "index")
    index.add(*paint(tmp_path, [1]))
    (only,) = index.query(painting(1), ranking=method)
    assert only.verified
    assert only.score > 0.3


def test_a_sky_without_keypoints_is_found_by_its_copy(tmp_path):
    skies = {}
    for shade in (60, 90, 120, 150):
        rows = np.linspace((shade, 130, 220), (200, 215, 240), 300).astype(np.uint8)
        skies[f"sky{shade}.png"] = Image.fromarray(np.repeat(rows[:, None], 400, axis=1))
        skies[f"sky{shade}.png"].save(tmp_path / f"sky{shade}.png")
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path)
    assert (len(index), index.info().features) == (4, 0)
    index.add(*paint(tmp_path, range(4)))
    for name, sky in skies.items():
        assert names(index.query(jpeg(sky.resize((200, 150)), 80), top=1)) == [name]


def test_bof_is_the_tfidf_cosine(photos, photo_index):
    from cbir.media.images import load_picture

    bags = {
        id_: collections.Counter(record.features["word"].tolist())
        for id_, record in photo_index.store.catalogue.records()
    }
    *_, query = query_passes(load_picture(photos / "coins.png"), photo_index.searcher.view().recipe, cbir.Effort())
    holders = collections.Counter(word for bag in bags.values() for word in bag)

    def vector(bag):
        weights = {word: uses * math.log((len(bags) + 1) / max(holders[word], 1)) for word, uses in bag.items()}
        return {word: weight / math.hypot(*weights.values()) for word, weight in weights.items()}

    asked = vector(collections.Counter(query.features.words[:, 0].tolist()))
    for result in photo_index.query(photos / "coins.png", ranking="bof"):
        expected = sum(weight * asked.get(word, 0) for word, weight in vector(bags[result.id]).items())
        assert result.score == pytest.approx(expected, abs=1e-6)


def search_in_two_steps(monkeypatch):
    """As in a large collection, where only part of a query is looked up."""
    monkeypatch.setattr(snapshot_module, "LARGE_FEATURES", 0)
    rarest = lookup._best_words
    monkeypatch.setattr(lookup, "_best_words", lambda words, lengths, most: rarest(words, lengths, lengths.sum() // 4))


def test_a_large_collection_is_searched_in_two_steps_with_the_same_outcome(tmp_path, monkeypatch):
    index = cbir.Index.create(tmp_path / "index")
    index.add(*paint(tmp_path, range(60)))
    index.remove(tmp_path / "59.jpg")
    queries = [painting(7).crop((40, 40, 200, 160)), ImageOps.mirror(painting(8)), painting(9).convert("L")]
    expected = [index.query(query)[0] for query in queries]
    search_in_two_steps(monkeypatch)
    for query, best in zip(queries, expected, strict=True):
        answer = index.query(query, top=100, effort=cbir.Effort(shortlist=4))
        assert (answer[0].path, answer[0].verified, len(answer)) == (best.path, True, 59)
        assert np.abs(np.subtract(answer[0].region, best.region)).max() < 2


@needs_shared_data
@pytest.mark.parametrize(("name", "step", "least"), [("ukbench", 3, 3.90), ("holidays", 1, 0.90)])
def test_accuracy_and_size_on_the_public_sets(tmp_path, name, step, least):
    index = cbir.Index.create(tmp_path)
    index.add(DATA / name / "images")
    assert retrieval_scores(name, searcher(index), step).mean() >= least
    assert index.info().bytes <= 18_000 * len(index)


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """One painting pasted into 60 others, another as 160 identical files, and 30 that are unrelated."""
    folder = tmp_path_factory.mktemp("crowd")
    for seed in range(60):
        host = painting(100 + seed, (480, 360))
        host.paste(painting(1).resize((200, 150)), (4 * seed, 3 * seed))
        host.save(folder / f"pasted {seed}.jpg", quality=90)
    first, *_ = paint(folder, range(2, 32))
    for number in range(159):
        shutil.copy(first, folder / f"same {number}.jpg")
    index = cbir.Index.create(folder / "index")
    index.add(folder)
    return index


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("is_mirrored", [False, True])
@pytest.mark.parametrize(("seed", "count"), [(1, 60), (2, 160)])
def test_every_true_match_is_verified(crowd, monkeypatch, seed, count, is_mirrored, is_large):
    if is_large:
        monkeypatch.setattr(snapshot_module, "LARGE_FEATURES", 30_000)
    query = ImageOps.mirror(painting(seed)) if is_mirrored else painting(seed)
    found = crowd.query(query, top=200, verified_only=True)
    assert (len(found), {result.mirrored for result in found}) == (count, {is_mirrored})
    assert len(crowd.query(query, top=50, verified_only=True)) == 50


def test_every_true_match_is_verified_by_bof_and_from_the_command_line(crowd, cli):
    query = crowd.folder.parent / "2.jpg"
    for ranking in ("votes", "bof"):
        done = cli(
            "query", query, "--top", 200, "--verified-only", "--ranking", ranking, "--paths", "--index", crowd.folder
        )
        assert len(done.out.splitlines()) == 160


def test_pages_of_a_manual_match_only_themselves(tmp_path):
    for number in range(20):
        text_page(number).save(tmp_path / f"{number}.png", compress_level=1)
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path)
    for number in range(20):
        page = text_page(number)
        queries = [page] if number % 4 else [page, page.crop((150, 300, 700, 800)), photographed(page, number)]
        for query in queries:
            assert names(index.query(query, verified_only=True)) == [f"{number}.png"]


@pytest.mark.parametrize("max_features", [512, 0])
def test_a_repeated_pattern_gives_a_bounded_number_of_matches(tmp_path, monkeypatch, max_features):
    for seed in range(8):
        dotted_page(seed).save(tmp_path / f"dots {seed}.png")
    half = dotted_page(9)
    half.paste(painting(1))
    half.save(tmp_path / "half.png")
    index = cbir.Index.create(tmp_path / "index", cbir.Settings(max_features=max_features))
    index.add(tmp_path)
    search, counts = Snapshot.search, []

    def counted(*arguments):
        counts.append(len((hits := search(*arguments)).slot))
        return hits

    monkeypatch.setattr(Snapshot, "search", counted)
    best = index.query(half)[0]
    assert (names([best]), best.verified) == (["half.png"], True)
    assert len(index.query(dotted_page(3))) == 9
    assert 50_000 < max(counts) <= 300_000


def test_views_of_a_scene_find_each_other_without_the_shared_data(tmp_path):
    for seed, view in np.ndindex(25, 4):
        part = (
            painting(seed, (400, 300)).rotate(25 * view).crop((15 * view, 10 * view, 340 + 15 * view, 255 + 10 * view))
        )
        (tmp_path / f"{seed}-{view}.jpg").write_bytes(photographed(part, [seed, view], tilt=0.16))
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path)
    ns_scores = [
        sum(name.split("-")[0] == path.name.split("-")[0] for name in names(index.query(path, top=4)))
        for path in tmp_path.glob("*.jpg")
    ]
    assert np.mean(ns_scores) >= 3.9
