"""Pages, video and tiles."""

import io
import os
import time

import numpy as np
import pytest
from PIL import Image

import cbir
from cbir.core.progress import keep_alive
from cbir.media import limits
from cbir.media.images import load_picture
from cbir.media.sampling import LONGEST_GAP
from cbir.workers import executor
from cbir.workers.batch import BatchReader
from tests.support import painting, stored
from tests.support.recordings import save_pages, save_video


@pytest.fixture
def root(tmp_path):
    (tmp_path / "files").mkdir()
    return tmp_path / "files"


@pytest.fixture
def index(tmp_path):
    with cbir.Index.create(tmp_path / "index") as index:
        yield index


def found(index, picture):
    return [(r.relative_path, r.page, r.time) for r in index.query(picture, verified_only=True)]


def shows(result, picture):
    """Whether the result's own pixels are that picture's."""
    pixels = Image.fromarray(load_picture(result.source).pixels).resize((32, 24))
    return np.abs(np.asarray(pixels, float) - np.asarray(picture.resize((32, 24)))).mean() < 6


def shots(*seeds, frames=15):
    return [frame for seed in seeds for frame in [painting(seed)] * frames]


def test_every_page_of_a_tiff_is_found_and_follows_its_file(index, root):
    save_pages(root / "scan.tif", [painting(seed) for seed in range(3)])
    painting(7).save(root / "one.tif")
    assert (index.add(root).added, len(index)) == (2, 4)
    assert (found(index, painting(2)), found(index, painting(7))) == (
        [("scan.tif", 3, None)],
        [("one.tif", None, None)],
    )
    best, ids = index.query(painting(2))[0], [entry.id for entry in index.pictures()]
    assert (best.title, shows(best, painting(2))) == ("scan.tif, page 3", True)

    os.rename(root / "scan.tif", root / "moved.tif")
    assert (index.add().moved, found(index, painting(1))) == (1, [("moved.tif", 2, None)])
    index.add(rebuild=cbir.Settings(max_features=100, compact=True))
    assert [entry.id for entry in index.pictures()] == ids
    save_pages(root / "moved.tif", [painting(2), painting(4)])
    assert (index.add().updated, found(index, painting(1)), len(index)) == (1, [], 3)
    assert (index.remove(root / "moved.tif"), len(index), index.check()) == (1, 1, 0)


def test_pdfs_are_read_once_asked_for_and_until_that_is_taken_back(index, root, cli):
    save_pages(root / "Book.PDF", [painting(seed) for seed in range(3)], resolution=150)
    painting(7).save(root / "misnamed.mp4", "JPEG")
    assert (index.add(root).other_files, found(index, painting(1)), len(index)) == (1, [], 1)
    assert cli("index", "--pdfs", "--index", index.folder, "--json").json["added"] == 1
    best = index.query(painting(1))[0]
    assert (best.page, best.width, best.height, shows(best, painting(1))) == (2, 640, 480, True)
    assert "Book.PDF, page 2" in cli("query", root / "Book.PDF", "--index", index.folder).out
    save_pages(root / "next.pdf", [painting(5)])
    assert (cbir.Index.create(index.folder, cbir.Settings(), exist_ok=True).add().added, len(index)) == (1, 5)
    assert (index.duplicates(similar=True), index.add(pdfs=False).removed, len(index)) == ([], 2, 1)


@pytest.mark.parametrize("name", ["film.mp4", "film.ts", "film.avi"])
def test_a_video_is_sampled_at_its_cuts_and_a_run_is_one_result(index, root, name):
    save_video(root / name, shots(0, 1) + shots(2, frames=130) + shots(1), codec="mpeg4")
    index.add(root, videos=True)
    times = [entry.time for entry in index.pictures()]
    assert (len(times), max(np.diff(times)) <= LONGEST_GAP) == (6, True)
    (still,) = index.query(painting(2), verified_only=True)
    assert (3 <= still.time < 16, shows(still, painting(2))) == (True, True)
    first, again = sorted(index.query(painting(1), verified_only=True), key=lambda result: result.time)
    assert (1.5 <= first.time < 1.9, 16 <= again.time < 16.4, shows(again, painting(1))) == (True, True, True)
    assert len(index.query(painting(9))) == 1


def test_a_turned_video_comes_upright_and_a_screen_recording_keeps_its_last_change(index, root):
    save_video(root / "phone.mp4", [painting(0).rotate(90, expand=True)] * 3, rotation=-90)
    save_video(root / "screen.mkv", [painting(seed) for seed in (1, 2, 3, 3)], times=[0, 2, 2.1, 30])
    index.add(root, videos=True)
    best = index.query(painting(0))[0]
    assert (best.width, best.height, shows(best, painting(0))) == (320, 240, True)
    assert [entry.time for entry in index.pictures() if "screen" in entry.path] == [0, 2, 2.1, 30]


@pytest.mark.parametrize("name", ["a.gif", "a.webp", "a.png"])
def test_an_indexed_animation_gains_its_frames_and_keeps_its_id(index, root, name):
    save_pages(root / name, [painting(seed) for seed in range(3)], duration=700)
    painting(7).save(root / "still.png")
    index.add(root)
    first = index.query(painting(0))[0]
    assert (first.time, found(index, painting(2))) == (None, [])
    report = index.add(videos=True)
    assert (report.updated, report.unchanged, found(index, painting(2))) == (1, 1, [(name, None, 1.4)])
    assert (index.query(painting(0))[0].id, shows(index.query(painting(2))[0], painting(2))) == (first.id, True)
    assert (index.add(videos=False).updated, len(index), index.check()) == (1, 2, 0)


def test_a_model_that_is_added_later_embeds_each_page_and_frame(index, root, tmp_path, dinov2):
    for name in ("scan.tif", "book.pdf"):
        save_pages(root / name, [painting(0), painting(1)])
    save_video(root / "film.mp4", shots(2, 3))
    fresh = cbir.Index.create(tmp_path / "fresh", cbir.Settings(model=dinov2, pdfs=True, videos=True))
    fresh.add(root)
    index.add(root, pdfs=True, videos=True)
    assert index.add(model=dinov2).embedded == 6
    assert index.embeddings()[1].tolist() == fresh.embeddings()[1].tolist()


def test_damaged_encrypted_and_endless_files_are_skipped_with_the_reason(index, root, monkeypatch):
    noise = np.random.default_rng(0).integers(0, 256, (60, 120, 160, 3), np.uint8)
    whole = save_video(root / "cut.mp4", noise, options={"movflags": "faststart"}).read_bytes()
    (root / "cut.mp4").write_bytes(whole[: len(whole) // 3])
    (root / "headless.mov").write_bytes(whole[5000:])
    (root / "list.mp4").write_text(f"ffconcat version 1.0\nfile {save_video(root / 'good.mp4', shots(0)).name}\n")
    (root / "empty.mov").touch()
    (root / "code.ts").write_text("export const a = 1;")
    plain = save_pages(root / "locked.pdf", [painting(0)]).read_bytes()
    lock = b"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O (%s) /U (%s) >> /Root" % (b"o" * 32, b"u" * 32)
    (root / "locked.pdf").write_bytes(plain.replace(b"/Root", lock))
    (root / "cut.pdf").write_bytes(plain[:500])
    report = index.add(root, pdfs=True, videos=True)
    assert {os.path.basename(skipped.path): skipped.reason[:15] for skipped in report.skipped} == {
        "cut.mp4": "it is cut short",
        "cut.pdf": "not a PDF, or i",
        "empty.mov": "not a video in ",
        "headless.mov": "not a video in ",
        "list.mp4": "not a video in ",
        "locked.pdf": "it is encrypted",
    }
    assert (report.added, report.other_files) == (1, 1)
    monkeypatch.setattr(limits, "MAX_PARTS", 2)
    with pytest.raises(cbir.PictureError, match="more than the limit of 2 pages"):
        index.put("long", save_pages(root / "long.tif", shots(0, frames=3)).read_bytes())


def test_a_long_file_does_not_time_out_while_it_makes_progress(monkeypatch):
    def slow(steps):
        for _ in range(steps):
            time.sleep(0.05)
            keep_alive()
        return steps

    reader = BatchReader(1)
    list(reader.outcomes(slow, [0], ""))
    monkeypatch.setattr(executor, "SECONDS_A_BATCH", 1)
    assert list(reader.outcomes(slow, [40], "")) == [(40, 40)]


@pytest.fixture(scope="module")
def mosaic():
    """2,560 × 1,920 pixels of small paintings, as a JPEG, and the one at 1,600, 960."""
    rows = [np.hstack([painting(100 + 16 * y + x, (160, 120)) for x in range(16)]) for y in range(16)]
    Image.fromarray(np.vstack(rows)).save(stream := io.BytesIO(), "JPEG", quality=90)
    return stream.getvalue(), painting(100 + 16 * 8 + 10, (160, 120))


def test_detail_finds_a_small_part_once_in_the_pictures_own_pixels(index, root, mosaic, cli, dinov2):
    whole, part = mosaic
    (root / "large.jpg").write_bytes(whole)
    painting(1).save(root / "small.jpg")
    index.add(root, model=dinov2)
    before, plain = index.pictures(), stored(index)
    part.save("part.png")
    assert "`cbir index --detail 2` may find it" in cli("query", "part.png", "--index", index.folder).err
    assert (found(index, part), index.query(painting(1)).hint) == ([], None)

    report = index.add(detail=2)
    assert (report.updated, report.unchanged, index.pictures(), len(index.embeddings()[0])) == (1, 1, before, 2)
    best, other = answer = index.query(part)
    assert (best.id, best.verified, best.width, other.relative_path) == (before[0].id, True, 2560, "small.jpg")
    assert np.ravel(best.region[::2]) == pytest.approx([1600, 960, 1760, 1080], abs=6)
    assert np.abs(best.matches[:, 2:] - best.matches[:, :2] - (1600, 960)).max() < 10
    assert (answer.hint, found(index, whole)) == (None, [("large.jpg", None, None)])
    index.add(model="none")
    index.add(model=dinov2)
    assert (found(index, part), index.add(detail=0).updated) == ([("large.jpg", None, None)], 1)
    assert (stored(index), index.check()) == (plain, 0)


def test_an_items_tiles_go_with_it_and_survive_pruning(tmp_path, mosaic):
    index = cbir.Index.create(tmp_path, cbir.Settings(detail=2))
    index.put("poster", mosaic[0], {"room": 4})
    info = index.tuner.apply(index.tuner.plan(cbir.Budget(110_000)), confirm=True)
    assert (info.images, 100_000 < info.bytes <= 110_000) == (1, True)
    (best,) = index.query(mosaic[1], where={"room": "4"})
    assert (best.key, best.metadata, best.verified) == ("poster", {"room": 4}, True)
    assert (index.delete("poster"), index.info().features) == (True, 0)
