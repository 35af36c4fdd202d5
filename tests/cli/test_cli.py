import os
import re
import shutil
import sqlite3
import subprocess
import sys

import pytest

import cbir
from tests.support import ENVIRONMENT, paint, painting, run_process


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def indexed(cli, tmp_path):
    paint(tmp_path / "photos", range(3))
    done = cli("index", "photos")
    assert (done.out, done.err) == ("Pictures: 3 added.\n", f"Created the index in {tmp_path / 'index'}\n")
    return tmp_path


def test_the_json_contract(cli, indexed):
    (indexed / "photos/bad.jpg").write_text("no picture")
    report = cli("index", "--json").json
    assert [report[key] for key in ("added", "updated", "moved", "removed", "unchanged")] == [0, 0, 0, 0, 3]
    assert [skipped["path"] for skipped in report["skipped"]] == [str(indexed / "photos/bad.jpg")]

    answer = cli("query", "photos/1.jpg", "--json", "--top", 2).json
    best, other = answer["results"]
    assert answer["query"] == best["path"] == str(indexed / "photos/1.jpg")
    assert answer["ms"] > 0
    assert (best["verified"], len(best["region"]), best["width"], best["relative_path"]) == (True, 4, 320, "1.jpg")
    assert (other["verified"], other["region"], other["inliers"]) == (False, None, 0)

    info = cli("info", "--json").json
    assert (info["images"], info["features"], info["settings"]["features"]) == (3, 3 * 512, "sift")
    assert info["bytes"] == sum(map(len, content(indexed / "index").values()))
    assert info["skipped"] == report["skipped"]
    assert cli("remove", "photos/1.jpg", "--json").json == {"removed": 1}


def test_the_table_and_no_match(cli, indexed):
    assert re.search(
        r"1 +0\.\d+ +0\.99\d +\d+ matching features +320x240 +0,0,320,240 +photos/2.jpg",
        cli("query", "photos/2.jpg").out,
    )
    painting(9).save("other.png")
    done = cli("query", "other.png", "--verified-only")
    assert (done.status, done.out.strip()) == (0, "other.png: no match")


def test_a_batch_answers_the_rest_when_one_fails(cli, indexed):
    (indexed / "photos/notes.txt").write_text("passed over")
    done = cli("query", "missing.jpg", "photos", "--json")
    assert done.status == 1
    assert "no such file" in done.lines[0]["error"]
    assert [line["results"][0]["relative_path"] for line in done.lines[1:]] == ["0.jpg", "1.jpg", "2.jpg"]


def test_the_index_is_found_from_below_or_by_the_environment(cli, indexed, monkeypatch, tmp_path_factory):
    monkeypatch.chdir("photos")
    assert cli("info", "--json").json["images"] == 3
    monkeypatch.chdir(tmp_path_factory.mktemp("elsewhere"))
    monkeypatch.setenv("CBIR_INDEX", str(indexed / "index"))
    assert cli("info", "--json").json["images"] == 3


@pytest.mark.parametrize(
    ("call", "status", "words"),
    [
        ("query missing.jpg", 1, "no such file"),
        ("query notes/list.txt", 1, "not a picture"),
        ("query notes", 1, "no pictures in"),
        ("query photos/0.jpg --box 0,0,999,99", 2, "outside the picture"),
        ("query photos/0.jpg --box 50,50,10,10", 2, "empty"),
        ("query photos/0.jpg --box 1,2,3", 2, "four numbers"),
        ("query photos/0.jpg --top 0", 2, "--top"),
        ("query photos/0.jpg --ranking best", 2, "votes, bof"),
        ("index photos --threshold 1.5", 2, "from 0 to 1"),
        ("index photos --threshold nan", 2, "from 0 to 1"),
        ("index photos --workers 0", 2, "--workers"),
        ("index photos --max-features 100", 2, "--rebuild"),
        ("index photos --features orb --rebuild", 2, "choose from"),
        ("index --exclude [z-a]", 2, "gitignore patterns"),
        ("index photos --index notes/list.txt", 1, "is a file"),
        ("index empty", 1, "no pictures in"),
        ("index nowhere", 1, "does not exist"),
        ("index notes --index new", 1, "no pictures in"),
        ("index nowhere --index new", 1, "does not exist"),
        ("index --index new", 1, "no index in"),
        ("info --index new", 1, "no index in"),
        ("query photos/0.jpg --index new", 1, "no index in"),
        ("remove notes", 1, "nothing is indexed"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, indexed, call, status, words):
    (indexed / "empty").mkdir()
    (indexed / "notes").mkdir()
    (indexed / "notes/list.txt").write_text("milk")
    before = content(indexed)
    done = cli(*call.split())
    assert (done.status, done.out, done.err.count("\n")) == (status, "", 1)
    assert words in done.err
    assert content(indexed) == before
    assert not (indexed / "new").exists()


@pytest.mark.parametrize("call", ["info", "index", "index photos --rebuild", "query photos/0.jpg"])
@pytest.mark.parametrize("fault", ["newer cbir", "damaged"])
def test_a_catalogue_that_cannot_be_used_is_left_alone(cli, indexed, call, fault):
    catalogue = indexed / "index/catalogue.sqlite"
    if fault == "damaged":
        catalogue.write_bytes(b"garbage" * 200 + catalogue.read_bytes()[1400:])
    else:
        with sqlite3.connect(catalogue) as connection:
            connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = content(indexed)
    done = cli(*call.split())
    assert (done.status, done.err.count("\n")) == (1, 1)
    assert fault in done.err
    assert content(indexed) == before


def test_removing_an_offline_root_needs_yes(cli, tmp_path):
    paint(tmp_path / "photos", range(10))
    cli("index", "photos")
    shutil.rmtree("photos")
    assert "--yes" in cli("remove", "photos").err
    assert cli("remove", "photos", "--yes", "--json").json == {"removed": 10}


def test_an_index_that_never_held_a_picture_takes_any_settings(cli, tmp_path):
    cbir.Index.create("index")
    cli("index", *paint(tmp_path, [1]), "--max-features", 50)
    assert cli("info", "--json").json["features"] == 50


def test_rebuild_changes_the_settings_and_they_stick(cli, indexed):
    assert cli("index", "--max-features", 50, "--rebuild", "--json").json["added"] == 3
    paint(indexed / "photos", [7])
    cli("index", "photos")
    assert cli("info", "--json").json["features"] == 4 * 50


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse some of these names")
@pytest.mark.parametrize(
    "name",
    ["a b é 🙂.jpg", "[bold]x[red].jpg", "two\nlines.jpg", "\x1b[2J.jpg", os.fsdecode(b"caf\xe9.jpg"), "%_'\".jpg"],
)
def test_any_name_stays_text(cli, tmp_path, name):
    folder = tmp_path / f"folder {name}"
    shutil.move(*paint(folder, [1]), folder / name)
    (folder / f"bad {name}").write_text("no picture")
    where = ("--index", f"index {name}")
    shown = [cli("index", folder, *where), cli("query", folder / name, *where), cli("info", *where)]
    for done in shown:
        assert done.status == 0
        assert "\x1b" not in done.out + done.err
        assert "two\nlines" not in done.out + done.err
    assert (name if name.isprintable() else ascii(name)[1:-1]) in shown[1].out.splitlines()[2]
    assert cli("query", folder / name, "--json", *where).json["results"][0]["path"] == str(folder / name)
    assert cli("remove", folder / name, "--json", *where).json == {"removed": 1}


@pytest.mark.parametrize(
    ("call", "unwanted"),
    [
        ("--help", "numpy numba cv2 faiss sqlalchemy"),
        ("info", "numba cv2 faiss alembic sklearn"),
        ("index", "numba cv2 faiss alembic sklearn"),
        ("query photos/0.jpg", "alembic sklearn matplotlib scipy.linalg"),
    ],
)
def test_a_command_loads_only_what_it_needs(indexed, call, unwanted):
    script = "import atexit, sys, cbir.cli; atexit.register(lambda: print(*sys.modules)); cbir.cli.main()"
    output = subprocess.check_output([sys.executable, "-c", script, *call.split()], env=ENVIRONMENT, text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "typer" in loaded
    assert not loaded & set(unwanted.split())


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_a_name_that_the_terminal_cannot_show_is_spelt_out(cli, tmp_path, encoding):
    shutil.move(*paint(tmp_path / "写真", [1]), tmp_path / "写真/猫.jpg")
    cli("index", "写真")
    for call in (["query", "写真/猫.jpg"], ["info"]):
        done = run_process(*call, env=ENVIRONMENT | {"PYTHONIOENCODING": encoding})
        assert (done.status, r"\u5199\u771f" in done.out) == (0, True), done.err
