import os
import unicodedata

import pytest

from cbir import CbirError
from cbir.media import tables
from cbir.media.tables import read_table
from cbir.report.plots import panels, to_png

CLEAN = "path,group,is_query\nsub/café.jpg,7,1\nb c.jpg,NA,\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "café.jpg").touch()
    (tmp_path / "b c.jpg").touch()

    def read(content):
        (tmp_path / "t.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        rows = read_table(tmp_path / "t.csv", ["path", "group"], ["is_query"])
        return [(os.path.relpath(row.file(), tmp_path), row["group"], row["is_query"]) for row in rows]

    return read


SAVED_FORMS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("path,group,is_query", " Path, GROUP ,Is Query"),
    "blank rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Groups; by path, 2024\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "backslashes": CLEAN.replace("sub/", ".\\sub\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "other columns": 'note,is_query,group,path\n"x, y",1,7,sub/café.jpg\n,,NA,"b c.jpg"',
    "short row": CLEAN.replace("NA,", "NA"),
    "joined": CLEAN.replace("b c", "\ufeffpath,group,is_query\nb c"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    assert read(SAVED_FORMS[form]) == [("sub/café.jpg", "7", "1"), ("b c.jpg", "NA", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column named path"),
        ("path;label\nb c.jpg;1", "no column named group"),
        ("path,group,Group\nb c.jpg,1,2", "two columns named group"),
        ("path,group\n\n", "no rows"),
        ("title\npath,group\n\nnone.jpg,1", r"line 4: no file at .*none\.jpg"),
        ("path,group\nb c.jpg,", "line 2: group is empty"),
        ("path,group\nb c.jpg,Paris, France", "line 2: more cells"),
        ('path,group\nb c.jpg,"1\nb c.jpg,2\n', "line 2: a quote opens"),
        (CLEAN.encode("cp1252"), "line 2: .* not UTF-8"),
        (CLEAN.encode("utf-16")[:-1], "cut short"),
        (b"PK\x03\x04...", "workbook"),
    ],
)
def test_a_refusal_names_the_cause(read, content, message):
    with pytest.raises(CbirError, match=message):
        read(content)


def test_a_missing_or_huge_table_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(CbirError, match="no such file"):
        read_table(tmp_path / "none.csv", ["path"])
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(CbirError, match="over the limit"):
        read(CLEAN)


def test_numbers(tmp_path):
    (tmp_path / "t.csv").write_text("n;x\n1;12,5\n2;12.5\n3;1 200\n4;1.200\n5;1,200\n6;nan\n7;left")
    rows = read_table(tmp_path / "t.csv", ["n", "x"])
    assert [row.number("x") for row in rows[:3]] == [12.5, 12.5, 1200]
    for row, message in zip(rows[3:], ["thousands or decimals"] * 2 + ["give a number"] * 2, strict=True):
        with pytest.raises(CbirError, match=f"line {row.line}: x is .*{message}"):
            row.number("x")


def test_a_plot_takes_dollars_for_text():
    with panels(1, 2) as (figure, (left, right)):
        left.set_title(r"$\broken{$ 写真")
        right.bar([r"$\also{$"], [1])
    assert to_png(figure).startswith(b"\x89PNG")
