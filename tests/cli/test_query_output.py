"""The forms that `cbir query` answers in: a page, bare paths, and a terminal's links and thumbnails."""

import contextlib
import io
import os
import re
import subprocess
import sys

import pytest

import cbir
from tests.support import COMMAND, ENVIRONMENT, paint, run_process
from tests.support.pages import Page


@pytest.fixture
def query(cli, photo_index):
    return lambda *arguments: cli("query", "--index", photo_index.folder, *arguments)


def pipe_in(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_the_page_outlines_the_box_and_its_match(query, photos, tmp_path):
    outcome = query(photos / "astronaut.png", "--box", "100,20,400,300", "--top", 3, "--html", "found.html", "--json")
    page = Page(tmp_path / "found.html")
    best = outcome.json["results"][0]
    assert len(page.images()) == 4
    assert {"astronaut.png", "Verified", f"Score {best['score']:.3f}", "How to read this"} <= set(page.text)
    outlines = [[list(map(float, p.split(","))) for p in polygon["points"].split()] for polygon in page.all("polygon")]
    assert outlines == [[[100, 20], [400, 20], [400, 300], [100, 300]], best["region"]]


def test_the_page_tells_of_a_query_that_failed(query, photos, tmp_path):
    assert query("absent.jpg", photos / "coffee.png", "--top", 1, "--html", "found.html").status == 1
    page = Page(tmp_path / "found.html")
    assert len(page.images()) == 2
    assert any("no such file" in text for text in page.text)


def test_a_picture_named_as_the_page_is_refused_before_the_search(query, tmp_path):
    first, second = paint(tmp_path, [0, 1])
    content = first.read_bytes()
    outcome = query("--html", first, second)
    assert (outcome.status, outcome.out, first.read_bytes()) == (2, "", content)


def test_stdin_gives_the_same_results_as_the_file(query, photos, monkeypatch, tmp_path):
    pipe_in(monkeypatch, (photos / "rocket.jpg").read_bytes())
    named, piped = query(photos / "rocket.jpg", "-", "--json", "--html", "found.html").lines
    assert (piped["query"], piped["results"]) == ("-", named["results"])
    assert "Standard input" in Page(tmp_path / "found.html").text


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"some words", "not a picture")])
def test_stdin_without_a_picture_costs_only_itself(query, photos, monkeypatch, content, reason):
    pipe_in(monkeypatch, content)
    outcome = query("-", photos / "rocket.jpg", "--json")
    assert outcome.status == 1
    assert reason in outcome.lines[0]["error"]
    assert outcome.lines[1]["results"]


def test_paths_are_those_of_the_json(query, photos):
    paths = [result["path"] for result in query(photos / "coffee.png", "--json").json["results"]]
    assert query(photos / "coffee.png", "--paths").out.splitlines() == paths
    assert query(photos / "coffee.png", "-0").out.split("\0") == [*paths, ""]
    assert query(photos / "coffee.png", "--paths", "--json").status == 2


def test_odd_names_reach_a_pipe_unchanged_or_not_at_all(cli, tmp_path):
    (photo,) = paint(tmp_path / "photos", [0])
    odd = photo.rename(photo.with_name(os.fsdecode(b"two\nlines \xff.jpg")))
    cbir.Index.create(tmp_path / "index").add(odd.parent, workers=1)
    assert run_process("query", odd, "--print0", text=False).out == os.fsencode(odd) + b"\0"
    outcome = cli("query", odd, "--paths")
    assert (outcome.status, outcome.out) == (1, "")
    assert "--print0" in outcome.err


def test_a_piped_table_is_plain(query, photos, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    out = query(photos / "coffee.png").out
    assert out.isascii()
    assert "\x1b" not in out


def on_terminal(arguments, stdin, attributes):
    """What a terminal is sent. `attributes` is its answer when asked what it can do."""
    fcntl, termios = pytest.importorskip("fcntl"), pytest.importorskip("termios")
    screen, terminal = os.openpty()
    termios.tcsetwinsize(terminal, (40, 200))
    environment = {k: v for k, v in ENVIRONMENT.items() if k != "NO_COLOR"} | {"TERM": "xterm-256color"}
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)],
        stdin=stdin,
        stdout=terminal,
        stderr=terminal,
        env=environment,
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(1, termios.TIOCSCTTY, 0),
    )
    os.close(terminal)
    shown = b""
    with open(screen, "r+b", 0) as stream, contextlib.suppress(OSError):  # how Linux ends a terminal's output
        while block := stream.read(65536):
            shown += block
            if b"\x1b[c" in block:
                stream.write(attributes)
    assert process.wait(60) == 0, shown
    return shown.decode()


@pytest.mark.parametrize(("attributes", "drawing"), [(b"\x1b[?62c", "▀"), (b"\x1b[?62;4c", "\x1bP")])
def test_a_terminal_gets_links_and_the_best_thumbnails_it_can_draw(photo_index, photos, attributes, drawing):
    with (photos / "coffee.png").open("rb") as stdin:
        shown = on_terminal(["query", "-", "--top", 2, "--index", photo_index.folder], stdin, attributes)
    assert f";{(photos / 'coffee.png').as_uri()}\x1b\\" in shown
    assert shown.count(drawing) >= 2
    assert "Traceback" not in shown


def test_an_object_model_is_looked_up_by_name(query, photos):
    outcome = query(photos / "coffee.png", "--object", "teapot")
    assert outcome.status == 1
    assert "no object model named 'teapot'" in outcome.err


def test_a_page_tells_namesakes_apart_and_labels_what_is_not_verified(cli, tmp_path):
    for folder, seed in (("2020/best", 0), ("2021/best", 1)):
        paint(tmp_path / "photos" / folder, [seed])[0].rename(tmp_path / "photos" / folder / "a.jpg")
    cli("index", "photos", "--workers", 1)
    cli("query", "photos/2020/best/a.jpg", "--html", "found.html")
    text = "\n".join(Page(tmp_path / "found.html").text)
    wanted = "Almost certain.*Verified.*matching features.In 2020/best.*Unlikely.*Not verified.*In 2021/best"
    assert re.search(wanted, text, re.DOTALL)
