"""The page through reloads, Back, a server that stops, and pictures that go away."""

import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import cbir
from tests.support import paint
from tests.support.browsing import open_picture, poll, verified
from tests.support.serving import app_of, running


def test_an_upload_outlives_its_file_and_a_reload(page, photos, tmp_path):
    page.set_input_files("#file", mine := shutil.copy(photos / "rocket.jpg", tmp_path / "mine.jpg"))
    expect(verified(page)).to_have_text(["rocket.jpg"])
    mine.rename(tmp_path / "renamed.jpg")
    page.get_by_label("Verified only").check()
    expect(page.locator("#results figure")).to_have_count(1)
    open_picture(page, "rocket.jpg")
    page.reload()
    page.go_back()
    expect(page.locator("#query-name")).to_have_text("mine.jpg")
    expect(page.locator("#results figure")).to_have_count(1)
    expect(page.get_by_label("Verified only")).to_be_checked()


@pytest.mark.parametrize(("query", "message"), [("picture=999", "No indexed picture"), ("upload=5", "no longer kept")])
def test_a_bookmark_of_a_picture_that_is_gone_leads_to_the_collection(visit, url, query, message):
    page = visit(f"{url}#{query}")
    expect(page.get_by_role("alert")).to_contain_text(message)
    expect(page.locator("#collection figure")).to_have_count(11)


def test_try_again_repeats_the_search_that_failed(visit, collection):
    with running(app_of(collection)) as url:
        open_picture(page := visit(url), "coffee.png")
        open_picture(page, "collage.jpg")
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    with running(app_of(collection), urlsplit(url).port):
        page.get_by_role("button", name="Try again").click()
        expect(verified(page)).to_have_text(["coffee.png", "collage.jpg"])
        page.go_forward()
        expect(page.locator("#query-name")).to_have_text("collage.jpg")


def test_a_folder_goes_offline_and_comes_back(visit, tmp_path):
    index, folder = cbir.Index.create(tmp_path / "index", cbir.Settings(threshold=0.3)), tmp_path / "photos"
    (upload, *_) = paint(tmp_path / "elsewhere", [0])
    index.add(paint(folder, range(3))[0].parent, workers=1)
    with running(app_of(index)) as url:
        page = visit(url)
        expect(page.locator("#collection img").last).to_have_js_property("naturalWidth", 320)
        folder.rename(tmp_path / "away")
        page.reload()
        expect(page.locator("#absence")).to_contain_text(f"The pictures in {folder} are offline")
        expect(page.locator("#collection .placeholder")).to_have_text(["Offline"] * 3)
        open_picture(page, "1.jpg")
        expect(page.locator("#stage")).to_have_text("Offline")
        page.set_input_files("#file", upload)
        expect(verified(page)).to_have_text(["0.jpg"])
        page.get_by_role("button", name="Why?").click()
        expect(page.locator("#why-text")).to_contain_text("0.jpg cannot be shown now")
        expect(page.locator("#why-pair")).to_be_hidden()
        page.keyboard.press("Escape")
        page.get_by_text("Saliency and index size").click()
        page.get_by_role("slider").fill("0.1")
        expect(page.locator("#projected")).to_contain_text("Unknown")

        (tmp_path / "away").rename(folder)
        poll(page)
        expect(page.locator("#projected")).to_contain_text("kB now")
        expect(page.locator("#absence")).to_be_hidden()
        expect(page.locator("#results .placeholder")).to_have_count(0)
        page.get_by_role("link", name="Collection").click()
        expect(page.locator("#collection .placeholder")).to_have_count(0)
