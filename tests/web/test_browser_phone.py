"""The page and the reports on a phone: a narrow screen, fingers, a camera and a slow network."""

import io
import re

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support import painting
from tests.support.browsing import MARKUP, open_picture, verified


@pytest.fixture
def page(visit, url):
    return visit(url, is_phone=True)


def swipe(page, start, end):
    """Between two fractions of the query picture."""
    stage, session = page.locator("#stage").bounding_box(), page.context.new_cdp_session(page)
    for number, (x, y) in enumerate(np.linspace(start, end, 6)):
        finger = {"x": stage["x"] + x * stage["width"], "y": stage["y"] + y * stage["height"]}
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if number else "touchStart", "touchPoints": [finger]}
        )
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def brightness(page):
    return np.mean(Image.open(io.BytesIO(page.screenshot())).convert("L"))


def test_a_photo_is_reduced_before_it_is_sent_and_a_part_is_cut_from_the_original(page, photos):
    """The cup fills the lower right quarter of a noisy photo that is stored on its side."""
    photo, sideways = painting(5, (3000, 2000)), Image.Exif()
    photo.paste(Image.open(photos / "coffee.png").resize((1500, 1000)), (1500, 1000))
    noisy = np.asarray(photo) ^ np.random.default_rng(0).integers(0, 8, (2000, 3000, 3), np.uint8)
    sideways[0x0112] = 6
    Image.fromarray(noisy).rotate(90, expand=True).save(jpeg := io.BytesIO(), "JPEG", quality=95, exif=sideways)
    assert jpeg.tell() > 1_500_000
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Take a photo").click()
    assert chooser.value.element.get_attribute("capture") == "environment"
    with page.expect_response("**/api/query?*") as sent:
        chooser.value.set_files({"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": jpeg.getvalue()})
    assert int(sent.value.request.header_value("content-length")) < 500_000
    expect(page.locator("#query-size")).to_have_text("3000 × 2000")
    page.goto(f"{page.url}&box=1500,1000,3000,2000")
    expect(page.locator("#whole")).to_be_visible()
    expect(verified(page).first).to_have_text("coffee.png")
    why = page.get_by_role("button", name="Why?").first
    assert why.bounding_box()["height"] >= 44
    why.tap()
    expect(page.get_by_role("dialog")).to_be_visible()
    # The photo is drawn 600 wide, with the cup 16 below it.
    ends = page.locator("#why-pair line").evaluate_all(
        "(lines) => lines.map((line) => ['x1', 'y1', 'x2', 'y2'].map((name) => line[name].baseVal.value))"
    )
    x1, y1, x2, y2 = np.transpose(ends)
    assert 6 <= len(ends) <= 12
    assert np.abs([2 * (x1 - 300) - x2, 2 * (y1 - 200) - (y2 - 416)]).max() < 15


def test_a_finger_scrolls_unless_it_is_asked_to_draw(page):
    open_picture(page, "astronaut.png")
    page.get_by_role("button", name="Select a part").tap()
    swipe(page, (0.25, 0.1), (0.75, 0.6))
    expect(page).to_have_url(re.compile(r"box=12\d,5\d,38\d,30\d$"))
    expect(verified(page)).to_have_count(2)
    searched = page.url
    swipe(page, (0.4, 0.8), (0.45, 0.3))
    page.wait_for_function("() => scrollY > 50")
    assert page.url == searched


def test_it_fits_the_screen_in_light_and_dark_and_a_panorama_stays_usable(page, tmp_path):
    page.set_viewport_size({"width": 320, "height": 640})
    page.get_by_text("Filters", exact=True).tap()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    open_picture(page, MARKUP)
    expect(page.get_by_role("link", name="Collection")).to_be_in_viewport()
    painting(9, (1400, 200)).save(tmp_path / "panorama.jpg")
    page.set_input_files("#file", tmp_path / "panorama.jpg")
    expect(page.locator("#query-size")).to_have_text("1400 × 200")
    page.get_by_text("Saliency and index size").tap()
    expect(page.locator("#overlay")).to_be_visible()
    assert page.locator("#stage").bounding_box()["height"] >= 149
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    light = brightness(page)
    page.emulate_media(color_scheme="dark")
    assert brightness(page) < 100 < 150 < light


def test_a_sweeps_report_shows_every_figure_and_readable_plots(page, cli, collection, tmp_path):
    done = cli("sweep", "--index", collection.folder, "--threshold", "0,0.5", "--queries", 4, "--html", "sweep.html")
    assert "Wrote sweep.html" in done.err
    page.goto((tmp_path / "sweep.html").as_uri())
    expect(page.get_by_text("varied the threshold (0, 0.5)")).to_be_visible()
    expect(page.locator("tr.marked td").nth(1)).to_have_text("0")
    assert {"Threshold", "Cap", "Uniform"} <= set(page.locator("dt").all_inner_texts())
    assert (
        page.evaluate("Math.max(...[...document.querySelectorAll('td')].map((td) => td.getBoundingClientRect().right))")
        <= 390
    )
    assert min(plot.bounding_box()["height"] for plot in page.locator(".plot").all()) > 250
    page.emulate_media(color_scheme="dark")
    assert brightness(page.locator(".plot").first) < 60
