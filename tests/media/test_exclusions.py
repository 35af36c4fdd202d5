"""Exclusions mean what they mean to git, and go on meaning it as roots come and go."""

import os
import shutil
import subprocess
import unicodedata

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import cbir
from cbir.media.scan import scan
from cbir.media.scope import Scope
from tests.support import paint

FOLDERS = ("", "a/", "b/", "a/b/", "a/a/", "b/c.jpg/", "a/b/a/")
FILES = [folder + name for folder in FOLDERS for name in ("x.jpg", "y.png", "ab", "x y", "[x]", "#z", "!z")]
PIECES = [
    "a",
    "b",
    "*",
    "**",
    "*.jpg",
    "x.*",
    "?",
    "a*",
    "[ab]",
    "[!a]",
    "[[:alpha:]]b",
    "x y",
    r"\[x]",
    r"\#z",
    r"\!z",
]
PATTERN = st.builds(
    lambda negation, start, pieces, end: negation + start + "/".join(pieces) + end,
    st.sampled_from(["", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(PIECES), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("tree")
    for file in FILES:
        (root / file).parent.mkdir(exist_ok=True)
        (root / file).touch()
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return root


@pytest.mark.skipif(not shutil.which("git"), reason="git is the reference")
@settings(max_examples=300)
@given(st.lists(PATTERN, min_size=1, max_size=4))
@example(["*", "!*/", "!*.jpg"])
@example(["a/**", "!a/b/", "!*.png"])
@example(["a/", "!a/x.jpg"])
@example(["#z"])
def test_patterns_agree_with_git(tree, patterns):
    (tree / ".git/info").mkdir(exist_ok=True)
    (tree / ".git/info/exclude").write_text("\n".join(patterns))
    command = ["git", "-c", "core.excludesFile=", "check-ignore", "-z", "--stdin"]
    ignored = subprocess.run(command, cwd=tree, input="\0".join(FILES), capture_output=True, text=True, check=False)
    scope = Scope().with_paths([str(tree)]).with_excludes(patterns)
    kept = {scope.relative(path) for path in scan(scope.roots, scope).files}
    assert kept == set(FILES) - set(ignored.stdout.split("\0"))


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for seed, folder in enumerate(("P/me", "P/me/private", "P/you", "P/you/private")):
        paint(tmp_path / folder, [seed])
    return cbir.Index.create("index")


def seeds(index):
    return sorted(int(os.path.basename(entry.path)[0]) for entry in index.pictures())


PRIVATE = ["P/me/private", "P/me/private/", "./P/me/private", "~/P/me/private", "P/me/private/*", "P/me/priv*"]


@pytest.mark.parametrize("pattern", [*PRIVATE, "/private", "private/*.jpg"])
def test_an_exclusion_holds_when_an_outer_folder_is_indexed(index, pattern):
    index.add("P/me", exclude=pattern)
    index.add("P")
    index.add()
    assert seeds(index) == [0, 2, 3]


@pytest.mark.parametrize("pattern", PRIVATE)
def test_a_path_in_one_root_leaves_the_other_alone(index, pattern):
    index.add("P/me", "P/you")
    assert index.add(exclude=pattern).removed == 1
    assert seeds(index) == [0, 2, 3]


def test_a_pattern_holds_in_the_folder_that_was_named_with_it(index):
    index.add("P")
    index.add("P/me", exclude="/private")
    assert seeds(index) == [0, 2, 3]


def test_a_path_may_be_excluded_before_it_exists_or_is_in_a_root(index, tmp_path):
    index.add("P/me", exclude=["P/me/later", "P/you/private"])
    paint(tmp_path / "P/me/later", [4])
    index.add("P")
    assert seeds(index) == [0, 1, 2]


def test_an_excluded_path_follows_its_collection(index):
    index.add("P", exclude="P/me/private")
    os.rename("P", "Q")
    index.add("Q")
    index.add()
    assert seeds(index) == [0, 2, 3]


def test_a_removed_root_stays_out_when_an_outer_folder_is_indexed(index):
    index.add("P/me", "P/you")
    index.remove("P/me")
    index.add("P")
    assert seeds(index) == [2, 3]


def test_a_path_behind_a_link_can_be_excluded(index):
    os.symlink("../you", "P/me/shared")
    index.add("P/me", exclude="P/me/shared/private")
    assert seeds(index) == [0, 1, 2]


@pytest.mark.parametrize("pattern", ["Privé", "P/me/Privé", "Privé/*"])
@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_either_spelling_of_an_accent_matches(index, pattern, typed, stored):
    os.rename("P/me/private", unicodedata.normalize(stored, "P/me/Privé"))
    index.add("P/me", exclude=unicodedata.normalize(typed, pattern))
    assert seeds(index) == [0]
