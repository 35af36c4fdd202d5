"""The docs' examples run, and the docs cover the product."""

import re
import shlex
import shutil

import numpy as np
import pytest
import typer
from fastapi.testclient import TestClient
from PIL import Image

import cbir
from cbir.cli import app
from cbir.media.images import load_picture
from cbir.media.thumbnails import encode
from cbir.tuning.distortions import second_shot
from tests.support import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]
# The other pages' commands need a cluster, a server or labelled folders; those are checked against the options.
RUNNABLE = ("README.md", "indexing.md", "searching.md", "tuning.md")


def blocks(page, *languages):
    return [
        code
        for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.S)
        if language in languages
    ]


def cbir_calls(page):
    lines = "".join(blocks(page, "sh", "bash", "console", "")).replace("\\\n", "").replace(" && ", "\n").splitlines()
    return [shlex.split(line.removeprefix("$ "), comments=True)[1:] for line in lines if re.match(r"(\$ )?cbir ", line)]


def leaves(command, name=()):
    inner = getattr(command, "commands", None)
    return [leaf for key in inner for leaf in leaves(inner[key], (*name, key))] if inner else [(name, command)]


COMMANDS = dict(leaves(typer.main.get_command(app)))


@pytest.fixture
def home(photos, tmp_path, monkeypatch, quick_tuning):
    shutil.copytree(photos, tmp_path / "photos")
    (tmp_path / "Pictures").symlink_to(tmp_path / "photos")
    Image.open(photos / "astronaut.png").save(tmp_path / "photo.jpg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CBIR_INDEX", raising=False)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_python_examples_run(page, home):
    exec(compile("\n".join(blocks(page, "python")), str(page), "exec"), {"__name__": "example"})


@pytest.mark.parametrize("page", [page for page in PAGES if page.name in RUNNABLE], ids=lambda page: page.name)
def test_the_commands_run(page, home, cli):
    if page.name == "tuning.md":
        cli("index", "photos")
    calls = [call for call in cbir_calls(page) if call[0] != "serve"]
    assert calls
    for call in calls:
        done = cli(*call)
        assert done.status == 0, (call, done.err)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_options_and_links_exist(page):
    for call in cbir_calls(page):
        (command,) = (command for name, command in COMMANDS.items() if tuple(call[: len(name)]) == name)
        known = {name for option in command.params for name in (*option.opts, *option.secondary_opts)}
        own = call[: call.index("|")] if "|" in call else call
        assert {word for word in own if word.startswith("--")} <= known, call
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", COMMANDS, ids=" ".join)
def test_every_command_is_documented_and_has_an_example(name):
    reference, command = (CHECKOUT / "docs/commands.md").read_text("utf-8"), COMMANDS[name]
    options = {option.opts[0] for option in command.params if option.opts[0].startswith("--")}
    assert f"`cbir {' '.join(name)}" in reference
    assert {option for option in options if not re.search(f"`{option}[` ]", reference)} == set()
    assert {"--json", "--index"} <= options
    assert f"Example: cbir {' '.join(name)}" in command.epilog


def test_the_book_cover_service_names_a_photographed_cover_and_no_other(home, photos):
    exec("\n".join(blocks(CHECKOUT / "docs/items.md", "python")), names := {})

    def identify(name, **parameters):
        shot = second_shot(load_picture(photos / name).pixels, np.random.default_rng(1)).pixels
        files = {"photo": encode(Image.fromarray(shot), "JPEG")}
        return TestClient(names["app"]).post("/identify", files=files, params=parameters).json()

    assert identify("astronaut.png") == {"key": "978-0-14-143958-7", "title": "Emma", "shop": "York"}
    assert (identify("astronaut.png", shop="Leeds"), identify("coins.png")) == (None, None)


def test_every_public_name_and_every_page_is_listed():
    api, readme = ((CHECKOUT / name).read_text("utf-8") for name in ("docs/api.md", "README.md"))
    assert [name for name in cbir.__all__ if not (getattr(cbir, name) and f"`{name}" in api)] == []
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
