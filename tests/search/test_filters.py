import csv
import os
import shutil
from datetime import date, datetime

import pytest
from PIL import ExifTags, Image

import cbir
from cbir.store import snapshot, view
from cbir.store.edits import Edits
from cbir.store.schema import LEARN_DATE, READ_AGAIN
from tests.support import CHECKOUT, answers, names, paint, painting
from tests.support.recordings import save_pages

TAKEN = {
    "2019/0.jpg": "2019:12:31 23:59:59",
    "2020/1.jpg": "2020:01:01 00:00:00",
    "2020/trip/2.jpg": "2020:06:15 12:00:00",
}


def save_dated(path, seed, taken):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    path.parent.mkdir(parents=True, exist_ok=True)
    painting(seed).save(path, exif=exif)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """Three dated photos, one whose camera's clock was never set, two items and a TIFF."""
    root = tmp_path_factory.mktemp("filters") / "photos"
    for seed, (name, taken) in enumerate((TAKEN | {"2020 old/3.jpg": "0000:00:00 00:00:00"}).items()):
        save_dated(root / name, seed, taken)
    save_pages(root / "2019/scan.tif", [painting(6), painting(7)])
    for name in ("2020 old/3.jpg", "2019/scan.tif"):
        os.utime(root / name, (datetime(2010, 5, 5).timestamp(),) * 2)
    index = cbir.Index.create(root.parent / "index")
    index.add(root)
    index.put("007", painting(4), {"genre": "spy", "year": 1962, "tags": ["a=b", "x"], "by": {"name": "Ian"}})
    index.put("=SUM(A1)", painting(5), {"genre": "Spy", "year": "1962", "signed": True}, thumbnail=True)
    return index


def titles(answer):
    return sorted(result.title for result in answer)


SCAN = ["scan.tif, page 1", "scan.tif, page 2"]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"within": "2020"}, ["1.jpg", "2.jpg"]),
        ({"within": ["2020/trip/", "2019"]}, ["0.jpg", "2.jpg", *SCAN]),
        ({"within": "2019/0.jpg"}, ["0.jpg"]),
        ({"after": "2020", "before": "2021"}, ["1.jpg", "2.jpg"]),
        ({"after": date(2019, 1, 1), "before": "2020-1-1"}, ["0.jpg"]),
        ({"after": "2020-06-15T12:00", "within": "2020"}, ["2.jpg"]),
        ({"before": 2011}, ["3.jpg", *SCAN]),
        ({"after": "1066", "before": "1500"}, []),
        ({"after": "2021"}, ["007", "=SUM(A1)"]),
        ({"where": {"genre": "spy"}}, ["007"]),
        ({"where": {"year": 1962.0}}, ["007", "=SUM(A1)"]),
        ({"where": {"genre": ["spy", "Spy"], "signed": True}}, ["=SUM(A1)"]),
        ({"where": {"tags": "a=b", "by.name": "Ian"}}, ["007"]),
        ({"where": {"genre": "poetry"}}, []),
    ],
)
def test_a_filter_leaves_only_the_pictures_that_pass(index, filters, expected):
    assert titles(index.query(painting(1), top=20, **filters)) == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--in", "2021"), "no indexed picture is in 2021"),
        (("--after", "03/04/2020"), "give a date with the year first"),
        (("--before", "2020-02-30"), "give a date with the year first"),
        (("--after", "2020", "--before", "2020"), "no date is both"),
        (("--where", "genre"), "write NAME=VALUE"),
    ],
)
def test_a_wrong_filter_is_refused(index, cli, arguments, message):
    done = cli("query", index.pictures()[0].path, *arguments, "--index", index.folder)
    assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.parametrize("is_large", [False, True])
def test_the_answer_is_that_of_an_index_of_those_pictures_alone(tmp_path, monkeypatch, is_large):
    """Sixty copies would fill the shortlist, if the filter came after it."""
    (first, *_) = paint(tmp_path / "photos/kept", range(6))
    (tmp_path / "photos/other").mkdir()
    for number in range(60):
        shutil.copy(first, tmp_path / f"photos/other/{number}.jpg")
    painting(0).rotate(20).resize((200, 150)).save(first)
    whole, alone = cbir.Index.create(tmp_path / "whole"), cbir.Index.create(tmp_path / "alone")
    whole.add(tmp_path / "photos")
    alone.add(tmp_path / "photos/kept")
    if is_large:
        monkeypatch.setattr(snapshot, "LARGE_FEATURES", 10_000)
    for seed, expected in enumerate(answers(alone, range(3))):
        filtered = whole.query(painting(seed), top=5, within=tmp_path / "photos/kept")
        assert [(r.path, r.score, r.inliers, r.region) for r in filtered] == expected
    monkeypatch.setattr(view, "_FEW_PICTURES", 0)
    assert names(whole.query(painting(0), within="kept", verified_only=True)) == ["0.jpg"]


def test_exclude_self_leaves_out_the_querys_file_but_not_its_copies(tmp_path, cli):
    first, _ = paint(tmp_path / "photos", range(2))
    shutil.copy(first, tmp_path / "photos/copy.jpg")
    (tmp_path / "link.jpg").symlink_to(first)
    cli("index", "photos")
    for query in ("photos/0.jpg", "link.jpg"):
        assert cli("query", query, "--exclude-self", "--top", 2, "--paths").out.split() == [
            str(tmp_path / "photos" / name) for name in ("copy.jpg", "1.jpg")
        ]
    assert names(cbir.Index.open().query(first.read_bytes(), exclude_self=True)) == ["1.jpg"]


def test_a_table_has_the_query_in_each_row_and_names_stay_text(index, cli, tmp_path):
    painting(4).save("-a.png")
    (tmp_path / "broken.jpg").write_text("no")
    arguments = "./-a.png", "broken.jpg", "--where", "year=1962", "--csv", "out.csv", "--html", "out.html"
    for _ in range(2):
        done = cli("query", *arguments, "--index", index.folder)
    assert (done.status, "item 007" in done.out) == (1, True)
    with open("out.csv", encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [(os.path.basename(row["query"]), row["rank"], row["key"], row["verified"]) for row in rows] == [
        ("-a.png", "1", "'007", "True"),
        ("-a.png", "2", "'=SUM(A1)", "False"),
        ("broken.jpg", "", "", ""),
    ]
    assert '"genre": "spy"' in rows[0]["metadata"]
    page = (tmp_path / "out.html").read_text("utf-8")
    assert (page.count("No thumbnail"), page.count("data:image/jpeg")) == (1, 2)
    only_items = cli("query", "./-a.png", "--where", "year=1962", "--paths", "--index", index.folder)
    assert (only_items.out, "left out 2 items" in only_items.err) == ("", True)


def test_an_upgraded_index_learns_its_dates_from_headers_and_its_further_pages(index, tmp_path, caplog):
    old = cbir.Index.open(shutil.copytree(CHECKOUT / "tests/formats/0001", tmp_path / "old"))
    assert len(old.store.catalogue.files(LEARN_DATE)) == 3

    copy = cbir.Index.open(shutil.copytree(index.folder, tmp_path / "index"))
    catalogue, before = copy.store.catalogue, copy.pictures()
    files = catalogue.files()
    (scan,) = catalogue.stored([entry.id for entry in files if entry.page])
    catalogue.commit(Edits(added=[scan._replace(others=(), place=scan.place._replace(page=None))]))
    tasks = [(entry.id, READ_AGAIN if entry.page else LEARN_DATE) for entry in files]
    catalogue.commit(Edits(dated=[(entry.id, None) for entry in files], to_do=tasks))
    assert (titles(copy.query(painting(1), after="2020", before="2021")), "has not yet read" in caplog.text) == (
        [],
        True,
    )

    totals = {}
    report = copy.add(progress=lambda stage, done, total: totals.update({stage: total}))
    assert (totals, report.unchanged, report.updated) == ({"Reading dates": 4, "Indexing": 1}, 4, 1)
    assert titles(copy.query(painting(1), after="2020", before="2021")) == ["1.jpg", "2.jpg"]
    assert (copy.query(painting(2))[0].taken, copy.query(painting(7))[0].page) == ("2020-06-15T12:00:00", 2)
    assert [entry for entry in copy.pictures() if entry.page != 2] == [entry for entry in before if entry.page != 2]
