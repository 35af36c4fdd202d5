"""Files as they are now, and the command that lists them."""

import csv
import os
import shutil

import numpy as np
import pytest
from PIL import ImageOps

import cbir
from cbir.duplicates.files import _distinct
from tests.support import contents, painting
from tests.support.edits import redacted
from tests.support.pages import Page


@pytest.fixture
def copied(collection):
    """A picture, an identical file, and a smaller copy, in their index."""
    collection.save("small.jpg", collection.save("a.jpg", painting(0), age=9).reduce(2))
    shutil.copyfile(collection.folder / "a.jpg", collection.folder / "b.jpg")
    index = collection.index()
    assert collection.groups(index) == [["a.jpg", "b.jpg identical", "small.jpg whole"]]
    return index


@pytest.mark.parametrize("change", ["overwritten", "same size and date", "deleted"])
def test_a_file_that_changed_or_vanished_is_in_no_group(collection, copied, change):
    best = collection.folder / "a.jpg"
    status, data = best.stat(), best.read_bytes()
    if change == "deleted":
        best.unlink()
    else:
        best.write_bytes(data[:2000] + bytes(len(data) - 2000 if change == "same size and date" else 5))
        os.utime(best, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert collection.groups(copied, similar=True) == [["b.jpg", "small.jpg whole"]]


def test_offline_pairs_are_only_similar(collection, copied, tmp_path):
    collection.folder.rename(tmp_path / "unplugged")
    assert collection.groups(copied) == []
    assert collection.groups(copied, similar=True) == [["a.jpg", "b.jpg unconfirmed", "small.jpg unconfirmed"]]


def test_a_copy_whose_original_is_offline_is_not_safe(collection, tmp_path):
    collection.save("drive/a.jpg", painting(0), age=9)
    (collection.folder / "here").mkdir()
    shutil.copyfile(collection.folder / "drive/a.jpg", collection.folder / "here/a.jpg")
    index = cbir.Index.create(tmp_path / "index")
    index.add(collection.folder / "drive", collection.folder / "here")
    (collection.folder / "drive/a.jpg").unlink()  # an empty mount point
    assert collection.groups(index, similar=True) == [["here/a.jpg", "drive/a.jpg unconfirmed"]]


def test_two_names_of_one_file_are_not_copies(collection, tmp_path):
    collection.save("a.jpg", painting(0))
    os.link(collection.folder / "a.jpg", collection.folder / "hard.jpg")
    os.link(collection.folder / "a.jpg", tmp_path / "outside.jpg")
    (collection.folder / "0 soft.jpg").symlink_to(tmp_path / "outside.jpg")
    assert (len(collection.index()), collection.groups(similar=True)) == (3, [])
    shutil.copyfile(collection.folder / "a.jpg", collection.folder / "real.jpg")
    assert collection.groups() == [["a.jpg", "real.jpg identical"]]


def test_a_share_that_is_mounted_twice_has_each_file_once():
    def found(path, device, inode, changed):
        status = os.stat_result((0, inode, device, 1, 0, 0, 9, 0, 0, 0), {"st_mtime_ns": 5, "st_ctime_ns": changed})
        return cbir.Entry(inode, path, None, b"", (1, 1)), status

    files = _distinct([found("/one/a.jpg", 1, 10, 7), found("/two/a.jpg", 2, 99, 7), found("/backup/a.jpg", 3, 11, 8)])
    assert [file.names for file in files] == [("/one/a.jpg", "/two/a.jpg"), ("/backup/a.jpg",)]


def test_nothing_in_a_kept_folder_is_listed(collection, cli):
    large = collection.save("inbox/large.jpg", painting(0), age=9)
    collection.save("archive/small.jpg", large.reduce(2))
    collection.save("inbox/same.jpg", painting(1), age=9)
    collection.save("archive/same.jpg", painting(1))
    collection.index()
    listed = [cli("duplicates", "--paths", *keep).out.split() for keep in ([], ["--keep", "photos/archive"])]
    assert [[os.path.relpath(path, collection.folder) for path in paths] for paths in listed] == [
        ["archive/small.jpg", "archive/same.jpg"],
        ["inbox/same.jpg"],
    ]
    assert "--keep" in cli("duplicates", "--keep", "photos/archive").out.splitlines()[-1]
    assert "does not exist" in cli("duplicates", "--paths", "--keep", "photos/archiv").err


def test_between_gives_only_pairs_across_two_folders(collection):
    for seed in range(4):
        collection.save(f"train/{seed}.jpg", painting(seed), age=9)
    collection.save("train/again.jpg", painting(3).reduce(2))
    collection.save("elsewhere/0.jpg", painting(0).reduce(2))
    collection.save("test/flipped.jpg", ImageOps.mirror(painting(0)))
    collection.save("test/tiny.jpg", painting(1).resize((32, 32)), quality=95)
    collection.save("test/squashed.jpg", painting(2).resize((224, 224)))
    for name in "ab":
        collection.save(f"test/{name}.jpg", painting(9))
    folders = [collection.folder / "train", collection.folder / "test"]
    assert [[entry.split()[0] for entry in group] for group in collection.groups(between=folders, similar=True)] == [
        ["train/0.jpg", "test/flipped.jpg"],
        ["train/1.jpg", "test/tiny.jpg"],
        ["train/2.jpg", "test/squashed.jpg"],
    ]
    with pytest.raises(cbir.UsageError, match="two different"):
        collection.groups(between=folders[:1])
    (collection.folder / "empty").mkdir()
    with pytest.raises(cbir.CbirError, match="no indexed picture"):
        collection.groups(between=[folders[0], collection.folder / "empty"])


def test_every_form_of_output_agrees_and_nothing_is_touched(collection, copied, cli, tmp_path):
    collection.save("=edit of a very long name.jpg", redacted(painting(0), np.random.default_rng(0)))
    collection.index()
    before, safe = contents(collection.folder), [str(collection.folder / name) for name in ("b.jpg", "small.jpg")]
    plain = cli("duplicates").out
    assert "Safe to delete: 2 files" in plain and "1 similar picture" in plain and "--similar" in plain
    assert (
        cli("duplicates", "--paths").out.splitlines()
        == cli("duplicates", "-0", "--similar").out.split("\0")[:-1]
        == safe
    )

    found = cli("duplicates", "--similar", "--json", "--csv", "all.csv", "--html", "all.html").json
    (group,) = found["groups"]
    assert (found["similar"], [copy["path"] for copy in group["pictures"] if copy["safe"]]) == (1, safe)
    rows = list(csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert [(row["path"], row["relation"]) for row in rows] == [(c["path"], c["relation"]) for c in group["pictures"]]
    page = Page(tmp_path / "all.html")
    assert (len(page.images()), len(page.all("polygon"))) == (4, 1)
    assert "=edit of a very long name.jpg" in page.text and "What to do next" in page.text
    assert cli("duplicates", "--csv", "all.csv").status == 0
    assert cli("duplicates", "--html", safe[0]).status == cli("duplicates", "--csv", safe[0]).status == 2
    assert contents(collection.folder) == before


def test_a_file_that_a_kept_folder_links_to_is_kept(collection, cup):
    collection.save("large.png", cup)
    collection.save("small.png", cup.reduce(2))
    (album := collection.folder / "album").mkdir()
    (album / "cup.png").symlink_to("../small.png")
    (group,) = collection.index().duplicates(keep=album)
    assert [(collection.name(copy), copy.safe) for copy in group.pictures] == [
        ("large.png", False),
        ("small.png", False),
    ]
