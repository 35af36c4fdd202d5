import os

import pytest

from cbir.core.errors import UsageError
from cbir.media.thumbnails import encode
from cbir.report.html import Card, Cards, Note, Plot, Table, write_page
from tests.support import paint, painting
from tests.support.pages import Page

MARKUP = "<img src=x onerror=alert(1)>\"'{{7*7}}"


def test_a_page_holds_its_pictures_tables_and_plots(tmp_path):
    painting(0, (1600, 1200)).save(tmp_path / "large.jpg")
    card = Card(str(tmp_path / "large.jpg"), score=0.8126, outlines=[[(10, 20), (900, 20), (900, 700), (10, 700)]])
    sections = [Cards([card]), Table(["Bytes"], [[1234]]), Plot([encode(painting(1), "PNG")]), Note("A remark")]
    write_page(tmp_path / "page.html", "A title", sections)
    page = Page(tmp_path / "page.html")
    assert [(image.format, image.size) for image in page.images()] == [("JPEG", (320, 240)), ("PNG", (320, 240))]
    assert {"A title", "large.jpg", "Score 0.813", "Bytes", "1234", "A remark"} <= set(page.text)
    assert page.all("svg")[0]["viewbox"] == "0 0 1600 1200"
    assert page.all("polygon")[0]["points"].split() == ["10,20", "900,20", "900,700", "10,700"]
    assert not page.all("script") + page.all("link")


def test_any_text_stays_text(tmp_path):
    path = str(tmp_path / (MARKUP + os.fsdecode(b"\xff.jpg")))
    painting(0).save(path)
    cards = Cards([Card(path, details=MARKUP, badge=MARKUP)], MARKUP, MARKUP)
    write_page(tmp_path / "page.html", MARKUP, [cards, Table([MARKUP], [[MARKUP]]), Note(MARKUP)], MARKUP)
    page = Page(tmp_path / "page.html")
    assert len(page.all("img")) == 1
    assert not any("onerror" in attributes for _, attributes in page.tags)
    assert page.text.count(MARKUP) == 9
    assert MARKUP + "\\udcff.jpg" in page.text


def test_a_picture_that_is_gone_or_broken_gets_a_placeholder(tmp_path):
    write_page(tmp_path / "page.html", "", [Cards([Card(str(tmp_path / "gone.jpg")), Card(b"no picture")])])
    assert {"Offline", "Unreadable", "gone.jpg"} <= set(Page(tmp_path / "page.html").text)


def test_a_page_replaces_only_a_page(tmp_path):
    (photo,) = paint(tmp_path, [0])
    content = photo.read_bytes()
    (tmp_path / "link.html").symlink_to(photo)
    for wrong in (photo, tmp_path / "link.html", tmp_path, tmp_path / "absent" / "page.html"):
        with pytest.raises(UsageError):
            write_page(wrong, "", [])
    assert photo.read_bytes() == content
    for title in ("First", "Second"):
        write_page(tmp_path / "page.html", title, [])
    assert "Second" in Page(tmp_path / "page.html").text
