"""Through any tangle of links, each file is listed once."""

import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cbir.media.scan import list_files

FOLDERS = ("root", "root/sub", "out", "out/trip", "out/trip/day", "far")
PLACES = [*FOLDERS, *(f"{folder}/x.jpg" for folder in FOLDERS)]
LINK = st.tuples(st.sampled_from(FOLDERS), st.sampled_from(PLACES))


def reachable(links):
    """A link leads to its target and all that lies in it, unless that holds the link itself."""
    places = {"root"}
    for _ in links:
        for folder, target in links:
            if any(f"{folder}/".startswith(f"{place}/") for place in places) and not f"{folder}/".startswith(
                f"{target}/"
            ):
                places.add(target)
    return sorted(file for file in PLACES[len(FOLDERS) :] if any(f"{file}/".startswith(f"{p}/") for p in places))


@pytest.mark.skipif(os.name != "posix", reason="links need privileges elsewhere")
@given(st.lists(LINK, max_size=5))
@example([("root", "out/trip/x.jpg"), ("root", "out/trip")])
@example([("root", "out/trip/day"), ("root", "far"), ("far", "out")])
def test_every_file_that_a_link_leads_to_is_listed_once(tmp_path_factory, links):
    top = tmp_path_factory.mktemp("links")
    for folder in FOLDERS:
        (top / folder).mkdir()
        (top / folder / "x.jpg").touch()
    for number, (folder, target) in enumerate(links):
        (top / folder / f"link {number}").symlink_to(top / target)
    listed = sorted(os.path.relpath(os.path.realpath(path), top) for path in list_files([top / "root"]))
    assert listed == reachable(links)
