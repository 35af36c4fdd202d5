"""What Windows and macOS do differently, as far as it can be staged here."""

import os
import unicodedata

import pytest

from cbir.media.paths import real_paths
from cbir.media.scope import Scope


@pytest.mark.parametrize(
    ("root", "path", "relative"),
    [
        ("C:\\Photos", "C:\\Photos\\trip\\1.jpg", "trip/1.jpg"),
        ("E:\\", "E:\\DCIM\\1.jpg", "DCIM/1.jpg"),
        ("\\\\nas\\home\\Photos", "\\\\nas\\home\\Photos\\1.jpg", "1.jpg"),
        ("/photos", "/photos/a\\b/1.jpg", "a\\b/1.jpg"),
        ("/photos/1.jpg", "/photos/1.jpg", "1.jpg"),
    ],
)
def test_an_index_from_another_system_gives_paths_within_their_root(root, path, relative):
    assert Scope(frozenset([root])).relative(path) == relative


def test_a_name_gets_its_own_spelling_where_any_spelling_would_find_it(tmp_path, monkeypatch):
    (stored := tmp_path.resolve() / "Pictures" / unicodedata.normalize("NFD", "Été")).mkdir(parents=True)
    typed = os.path.join(tmp_path.resolve(), "pictures", "été")
    if not os.path.exists(typed):  # here another spelling is another name
        assert real_paths([typed]) == [typed]

    def folded(path):
        return unicodedata.normalize("NFC", str(path)).lower()

    monkeypatch.setattr(os.path, "lexists", lambda path: folded(path) in map(folded, (stored, *stored.parents)))
    assert real_paths([typed]) == [str(stored)]
