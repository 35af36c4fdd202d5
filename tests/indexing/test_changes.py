"""An index follows its folders, and never takes an absent drive for deleted pictures."""

import errno
import os
import shutil
import time

import pytest

import cbir
from cbir.indexing import ingest, matching
from cbir.media.files import failures_named
from cbir.workers import executor
from tests.support import names, paint, painting


def counts(report):
    return {k: v for k, v in report.to_dict().items() if isinstance(v, int) and v}


def held(index):
    return sorted(index.searcher.view().state.scope.relative(entry.path) for entry in index.pictures())


@pytest.fixture
def root(tmp_path):
    paint(tmp_path / "photos", range(4))
    return tmp_path / "photos"


@pytest.fixture
def index(tmp_path, root):
    index = cbir.Index.create(tmp_path / "index")
    assert counts(index.add(root)) == {"added": 4}
    return index


@pytest.fixture
def no_decoding(index, monkeypatch):
    monkeypatch.setattr(ingest, "read_files", lambda store, paths, *rest: pytest.fail(f"{paths} were read again"))


def refuse_folder(monkeypatch, folder):
    """As root may read anything, the refusal is staged."""
    scandir = os.scandir

    def guarded(path):
        if path == str(folder):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", guarded)


def test_a_second_run_writes_nothing(index, no_decoding):
    before = (index.folder / "catalogue.sqlite").read_bytes()
    assert counts(index.add()) == {"unchanged": 4}
    assert (index.folder / "catalogue.sqlite").read_bytes() == before


def test_added_edited_and_deleted_files(index, root):
    paint(root, [4])
    painting(9).save(root / "1.jpg")
    (root / "2.jpg").unlink()
    assert counts(index.add()) == {"added": 1, "updated": 1, "removed": 1, "unchanged": 2}
    found = [names(index.query(painting(seed), verified_only=True)) for seed in (1, 2, 4, 9)]
    assert found == [[], [], ["4.jpg"], ["1.jpg"]]


def test_renamed_swapped_and_touched_files_keep_their_features(index, root, no_decoding):
    (root / "0.jpg").rename(root / "renamed.jpg")
    for old, new in (("1.jpg", "x"), ("2.jpg", "1.jpg"), ("x", "2.jpg")):
        (root / old).rename(root / new)
    os.utime(root / "3.jpg", (1, 1))
    assert counts(index.add()) == {"moved": 3, "unchanged": 1}
    assert [names(index.query(painting(seed), top=1))[0] for seed in range(3)] == ["renamed.jpg", "2.jpg", "1.jpg"]


@pytest.mark.parametrize("copy", [shutil.copy2, shutil.copyfile], ids=["dates kept", "dates lost"])
def test_a_moved_collection_keeps_its_features(index, root, no_decoding, copy):
    moved = shutil.copytree(root, root.with_name("moved"), copy_function=copy)
    shutil.rmtree(root)
    assert counts(index.add(moved)) == {"moved": 4}
    assert index.info().roots == [str(moved)]


def test_a_copy_is_not_a_move(index, root):
    assert counts(index.add(shutil.copytree(root, root.with_name("copy")))) == {"added": 4}
    assert len(index) == 8


def test_a_named_path_forgets_nothing_outside_it(index, root):
    (root / "0.jpg").unlink()
    assert counts(index.add(*paint(root / "new", [5]))) == {"added": 1}
    assert (len(index), index.info().roots) == (5, [str(root)])


@pytest.mark.parametrize("state", ["unplugged", "empty mount point", "another drive", "unreadable"])
def test_an_offline_root_keeps_its_pictures(index, root, monkeypatch, state):
    if state == "unreadable":
        refuse_folder(monkeypatch, root)
    else:
        root.rename(root.with_name("away"))
        if state != "unplugged":
            paint(root, [8] if state == "another drive" else [])
    for paths in ((), (root,)):
        report = index.add(*paths)
        assert (report.removed, [(o.path, o.pictures) for o in report.offline]) == (0, [(str(root), 4)])
    assert names(index.query(painting(2), verified_only=True)) == ["2.jpg"]
    with pytest.raises(cbir.ConfirmationError, match="would lose 4"):
        index.add(rebuild=cbir.Settings(max_features=50))
    assert index.add(confirm=True).removed == (0 if state in ("unplugged", "unreadable") else 4)


def test_another_drive_with_the_same_names_replaces_nothing(index, root):
    root.rename(root.with_name("away"))
    paint(root, [])
    painting(9).save(root / "0.jpg")
    assert index.add().offline
    assert names(index.query(painting(0), verified_only=True)) == ["0.jpg"]


@pytest.mark.parametrize("content", ["other pictures", "nothing"])
def test_replacing_every_file_is_asked_first(index, root, content):
    for seed in range(4):
        painting(seed + 10).save(root / f"{seed}.jpg") if content == "other pictures" else (
            root / f"{seed}.jpg"
        ).write_text("")
    assert [offline.pictures for offline in index.add().offline] == [4]
    assert names(index.query(painting(0), verified_only=True)) == ["0.jpg"]
    assert counts(index.add(confirm=True)) == ({"updated": 4} if content == "other pictures" else {"removed": 4})


def test_a_removed_folder_stays_out_when_the_collection_moves(index, root):
    paint(root / "private", [5])
    index.add()
    index.remove(root / "private")
    assert counts(index.add(root.rename(root.with_name("moved")))) == {"moved": 4}
    assert counts(index.add()) == {"unchanged": 4}


def test_a_moved_root_that_left_a_link_is_indexed_once(index, root):
    root.symlink_to(root.rename(root.with_name("moved")))
    assert counts(index.add(root)) == {"moved": 4}
    assert (counts(index.add()), len(index.info().roots)) == ({"unchanged": 4}, 1)


def test_an_exclusion_may_be_one_string_or_a_path_as_the_shell_completes_it(index, root, monkeypatch):
    paint(root / "[old] drafts", [5])
    monkeypatch.chdir(root.parent)
    assert counts(index.add(exclude="photos/[old] drafts/")) == {"unchanged": 4}
    assert counts(index.add(exclude=str(root / "0.jpg"))) == {"unchanged": 3, "removed": 1}
    assert index.add(exclude="1.*", rebuild=cbir.Settings(seed=1)).added == 2


def test_forgetting_a_large_share_is_asked_first(index, root):
    paint(root / "trip", range(10, 20))
    index.add()
    shutil.rmtree(root / "trip")
    questions = []
    assert index.add(confirm=questions.append).removed == 0
    assert questions == [f"In {root}, 10 of its 14 pictures are missing. Forget their features?"]
    with pytest.raises(cbir.ConfirmationError, match="10 of those pictures are offline"):
        index.remove(root)
    assert index.add(exclude=["trip/"]).removed == 0
    assert index.add(confirm=True).removed == 10


def test_removed_pictures_stay_out_until_they_are_named(index, root):
    paint(root / "private", [5, 6])
    index.add()
    assert index.remove(root / "private", root / "0.jpg") == 3
    assert counts(index.add(root)) == {"unchanged": 3}
    assert not index.query(painting(5), verified_only=True)
    index.add(root / "0.jpg", root / "private/5.jpg")
    assert counts(index.add()) == {"unchanged": 5}
    assert (root / "private/6.jpg").exists()


def test_clutter_is_passed_over_or_only_counted(root):
    for folder in (".thumbnails", "@eaDir", "drafts", "2020/drafts"):
        paint(root / folder, [5])
    for name in ("._0.jpg", "clip.mp4", "0.xmp"):
        (root / name).write_bytes(b"\0\0\0\x18ftypmp42")
    (root / "notes.txt").write_text("P1 is how a PNM picture starts")
    (root / "1.jpg").rename(root / "no extension")
    os.mkfifo(root / "pipe.jpg")
    index = cbir.Index.create(root / "index")
    report = index.add(root, exclude=["drafts/", "[23].jpg", "!3.jpg"])
    assert (held(index), report.other_files, report.skipped) == (["0.jpg", "3.jpg", "no extension"], 3, [])
    assert counts(index.add()) == {"unchanged": 3, "other_files": 3}
    assert index.add(exclude=["0.*"]).removed == 1
    assert index.add(clear_excludes=True).added == 4


def test_links_and_overlapping_roots_index_each_file_once(index, root, tmp_path):
    paint(tmp_path / "outside", [5])
    paint(root / "inner", [6])
    links = {"loop": root, "up": tmp_path, "twin.jpg": root / "0.jpg", "self": root / "self"}
    for name, target in (links | {"out": tmp_path / "outside", "out2": tmp_path / "outside"}).items():
        (root / name).symlink_to(target)
    index.add(root, root / "inner", root / "loop")
    assert held(index) == ["0.jpg", "1.jpg", "2.jpg", "3.jpg", "inner/6.jpg", "out/5.jpg"]
    (tmp_path / "outside").rename(tmp_path / "unplugged")
    assert index.add().removed == 0


def test_a_broken_file_is_tried_again_once_it_changes_or_on_request(index, root, monkeypatch):
    whole = (root / "0.jpg").read_bytes()
    (root / "0.jpg").write_bytes(whole[:3000])
    report = index.add()
    assert (names(report.skipped), report.removed) == (["0.jpg"], 1)
    assert "truncated" in report.skipped[0].reason
    stages = []
    assert index.add(progress=lambda *step: stages.append(step)).skipped == report.skipped
    assert not stages
    index.add(retry=True, progress=lambda *step: stages.append(step))
    assert stages
    (root / "0.jpg").write_bytes(whole)
    assert (index.add().added, index.info().skipped) == (1, [])


@pytest.mark.parametrize(
    ("fault", "reason", "retried"), [("crash", "crashed", 0), ("hang", "did not finish", 0), ("read", "output", 1)]
)
def test_a_file_that_breaks_its_worker_costs_only_itself(index, root, monkeypatch, fault, reason, retried):
    read_file = ingest.read_file_parts

    def faulty(recipe, path):
        if path.endswith("13.jpg"):
            with failures_named(path):
                if fault == "read":
                    raise OSError(errno.EIO, "Input/output error")
                os._exit(139) if fault == "crash" else time.sleep(600)
        return read_file(recipe, path)

    paint(root, range(10, 20))
    with monkeypatch.context() as patch:
        patch.setattr(ingest, "read_file_parts", faulty)
        patch.setattr(executor, "SECONDS_A_BATCH", 2 if fault == "hang" else 60)
        report = index.add(workers=1)
    assert (report.added, names(report.skipped)) == (9, ["13.jpg"])
    assert reason in report.skipped[0].reason
    assert index.add().added == retried


def save_alike(path, seed):
    """Whatever the seed, the file has the same size and date."""
    painting(seed, (160, 120)).save(path, "BMP")
    os.utime(path, (1.6e9, 1.6e9))


@pytest.fixture
def bitmaps(tmp_path, monkeypatch):
    """An index of 40 such files, and a list of those whose content is read to recognise them."""
    (tmp_path / "bitmaps").mkdir()
    for seed in range(40):
        save_alike(tmp_path / f"bitmaps/{seed}.bmp", seed)
    (tmp_path / "bitmaps/clip.mp4").write_text("no picture")
    index, hashed, digest = cbir.Index.create(tmp_path / "index"), [], matching.file_digest
    index.add(tmp_path / "bitmaps")
    monkeypatch.setattr(matching, "file_digest", lambda path: hashed.append(path) or digest(path))
    return index, hashed


def copy_in_place(folder):
    shutil.copytree(folder.rename(folder.with_name("old")), folder)
    time.sleep(0.02)  # change times move in ticks


@pytest.mark.parametrize("is_copied", [False, True])
@pytest.mark.parametrize("by_rename", [False, True])
def test_a_file_replaced_by_one_of_the_same_size_and_date_is_read_again(bitmaps, tmp_path, by_rename, is_copied):
    index, _ = bitmaps
    if is_copied:
        copy_in_place(tmp_path / "bitmaps")
    save_alike(tmp_path / ("new" if by_rename else "bitmaps/7.bmp"), 99)
    if by_rename:
        os.replace(tmp_path / "new", tmp_path / "bitmaps/7.bmp")
    assert counts(index.add()) == {"updated": 1, "unchanged": 39, "other_files": 1}
    assert names(index.query(painting(99, (160, 120)), verified_only=True)) == ["7.bmp"]


def test_a_copied_collection_is_only_sampled(bitmaps, tmp_path, monkeypatch):
    (index, hashed), before = bitmaps, bitmaps[0].pictures()
    monkeypatch.setattr(ingest, "read_files", lambda store, paths, reader: pytest.fail(f"{paths} were read again"))
    copy_in_place(tmp_path / "bitmaps")
    assert counts(index.add()) == {"unchanged": 40, "other_files": 1}
    assert 0 < len(hashed) <= 12
    hashed.clear()
    assert (counts(index.add()), hashed) == ({"unchanged": 40, "other_files": 1}, [])
    assert [entry.id for entry in index.pictures()] == [entry.id for entry in before]


def test_a_collection_that_was_replaced_whole_does_not_pass_for_a_copy(bitmaps, tmp_path):
    for seed in range(40):
        save_alike(tmp_path / f"bitmaps/{seed}.bmp", 100 + seed)
    assert bitmaps[0].add(confirm=True).updated == 40


def test_ids_stay_through_a_rebuild(index, root):
    index.remove(root / "1.jpg")
    (root / "0.jpg").rename(root / "moved.jpg")
    painting(9).save(root / "2.jpg")
    paint(root, [5])
    index.add(rebuild=cbir.Settings(max_features=64), confirm=True)
    ids = {os.path.basename(entry.path): entry.id for entry in index.pictures()}
    assert ids == {"moved.jpg": 1, "3.jpg": 4, "2.jpg": 5, "5.jpg": 6}
    assert [index.query(painting(seed))[0].id for seed in (0, 3, 9, 5)] == [1, 4, 5, 6]


def test_info_lists_the_files_that_are_no_pictures(index, root, cli):
    (root / "notes.txt").write_text("milk")
    index.add()
    assert index.other_files() == [str(root / "notes.txt")]
    assert "notes.txt" in cli("info", "--other-files").out
    assert cli("info", "--other-files", "--json").json["other_paths"] == index.other_files()
