"""An output replaces only what cbir wrote, and nobody has edited since."""

import csv

import pytest

from cbir.core.errors import UsageError
from cbir.report.files import write_table
from cbir.report.html import Note, write_page

COLUMNS = ("name", "size", "score")


def write_a_page(path):
    write_page(path, "Results", [Note("No match")])


def write_a_table(path):
    write_table(path, COLUMNS, [{"name": "=1+1", "size": -1, "score": 0.5}])


@pytest.mark.parametrize(
    ("write", "edit"),
    [
        (write_a_page, lambda own: b"<!doctype html>\n<html><title>My holiday</title>"),
        (write_a_page, lambda own: b"<html><body>cbir</body></html>"),
        (write_a_page, lambda own: own.replace(b"No match", b"Ask Ana about this")),
        (write_a_page, lambda own: own + b"<p>My note"),
        (write_a_table, lambda own: b"name,size,score\nmine,1,2\n"),
        (write_a_table, lambda own: own.replace(b"\r\n", b",note\r\n")),
        (write_a_table, lambda own: own + b"my note\r\n"),
    ],
)
def test_the_users_work_is_kept(tmp_path, write, edit):
    path = tmp_path / "output"
    write(path)
    write(path)
    path.write_bytes(theirs := edit(path.read_bytes()))
    with pytest.raises(UsageError, match="never replaced"):
        write(path)
    assert path.read_bytes() == theirs


def test_text_in_a_table_is_never_a_formula(tmp_path):
    write_a_table(tmp_path / "table.csv")
    assert list(csv.reader((tmp_path / "table.csv").read_text().splitlines()))[1] == ["'=1+1", "-1", "0.5"]
