"""Looking through the collection, in Chromium."""

import os
import shutil
from datetime import datetime

import pytest
from playwright.sync_api import expect

import cbir
from tests.support import paint, painting
from tests.support.browsing import open_picture, verified
from tests.support.recordings import save_pages
from tests.support.serving import app_of, running


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Seventy pictures, of which two are of 2001 and in a subfolder, then a document of two pages, and an item."""
    folder = tmp_path_factory.mktemp("many")
    (folder / "trip" / "old").mkdir(parents=True)
    for seed in range(70):
        painting(seed % 35, (160, 120)).save(path := folder / ("trip/old" if seed in (3, 38) else "") / f"{seed}.jpg")
        if seed in (3, 38):
            os.utime(path, (0, datetime(2001, 6, 1).timestamp()))
    save_pages(folder / "Café.tif", [painting(100), painting(101)])
    index = cbir.Index.create(tmp_path_factory.mktemp("index"))
    index.add(folder, workers=1)
    index.put("isbn/42", painting(102), {"title": "<i>Emma</i>", "year": 1815})
    with running(app_of(index)) as url:
        yield url


def shown(page):
    return page.locator("#collection[aria-busy=false] .name")


def test_it_is_counted_searched_by_name_and_sorted(page):
    expect(page.locator("#totals")).to_contain_text("60 of 73 pictures")
    page.get_by_label("Find by name").fill("CAFE")
    expect(page.locator("#collection .place")).to_have_text(["page 1", "page 2"])
    expect(page.locator("#totals")).to_contain_text("2 of 2 matching, among 73")
    page.get_by_label("Find by name").fill("9.jpg")
    page.get_by_label("Order").select_option("By name")
    expect(shown(page)).to_have_text([f"{number}.jpg" for number in range(9, 70, 10)])
    page.reload()
    expect(shown(page)).to_have_count(7)
    page.get_by_label("Find by name").fill("%")
    expect(page.get_by_role("heading", name="No such picture")).to_be_visible()


def test_filters_hold_for_the_collection_and_its_searches(page):
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Folder").select_option(label="\u2003trip")
    expect(shown(page)).to_have_text(["3.jpg", "38.jpg"])
    expect(page.get_by_role("option", name="old", exact=True)).to_be_attached()
    open_picture(page, "3.jpg")
    expect(page.locator("#results figure")).to_have_count(2)
    page.get_by_role("button", name="Clear filters").click()
    expect(page.locator("#results figure")).to_have_count(24)
    page.get_by_label("Taken from").fill("2002-01-01")
    expect(page.locator("#status")).to_contain_text("None verified")
    expect(page.locator("#active-filters")).to_have_text("from 2002-01-01")


def test_an_item_shows_its_metadata_and_searches_without_pixels(page):
    page.get_by_text("Filters", exact=True).click()
    page.get_by_label("Metadata").fill("year=1815")
    page.keyboard.press("Enter")
    expect(page.locator("#collection .line")).to_have_text(["title: <i>Emma</i>", "year: 1815"])
    open_picture(page, "isbn/42")
    expect(page.locator("#absence")).to_be_hidden()


def test_back_returns_to_the_same_place(page):
    for button, grid, count in (("pictures", "#collection", 73), ("results", "#results", 48)):
        page.get_by_role("button", name=f"Show more {button}").click()
        expect(page.locator(f"{grid} figure")).to_have_count(count)
        (link := page.locator(f"{grid} a").nth(count - 8)).scroll_into_view_if_needed()
        name, scrolled = link.get_attribute("aria-label").removeprefix("Search from "), page.evaluate("scrollY")
        assert scrolled > 800
        link.click()
        expect(page.locator("#query-name")).to_have_text(name)
        page.reload()
        page.go_back()
        expect(page.locator(f"{grid} figure")).to_have_count(count)
        page.wait_for_function("(wanted) => Math.abs(scrollY - wanted) < 2", arg=scrolled)
        link.click()
        expect(verified(page).first).to_be_visible()


def test_an_empty_index_fills_while_it_is_shown(visit, tmp_path):
    index = cbir.Index.create(tmp_path / "index")
    with running(app_of(cbir.Index.open(index.folder))) as url:
        page = visit(url)
        expect(page.get_by_role("heading", name="No pictures yet")).to_be_visible()
        shutil.copy(paint(tmp_path / "photos", [0])[0], tmp_path / "photos" / "1.jpg")
        index.add(tmp_path / "photos", workers=1)
        expect(page.locator("#totals")).to_contain_text("2 of 2 pictures")
        expect(shown(page)).to_have_text(["0.jpg", "1.jpg"])
