"""Searching with the served page, in Chromium."""

import io
import re

import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect

import cbir
from tests.support import names, paint, painting
from tests.support.browsing import MARKUP, open_picture, verified
from tests.support.serving import app_of, running


def test_pick_a_picture_and_see_why_it_matched(page, collection, photos):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a picture").click()
    chooser.value.set_files(photos / "coffee.png")
    expect(verified(page)).to_have_text(["coffee.png", "collage.jpg"])
    expect(page.locator(".confidence").first).to_have_text("Almost certain99%")
    expect(page.locator(".confidence").last).to_contain_text("Unlikely")
    page.get_by_role("button", name="Why?").last.click()
    expect(page.locator("#why-text")).to_contain_text(f"{collection.query(photos / 'coffee.png')[1].inliers} features")
    assert 20 <= page.locator("#why-pair line").count() <= 40
    # Each line ends within the cup's place in the collage.
    cup = page.locator("#why-pair polygon").bounding_box()
    for dot in page.locator("#why-pair circle:last-child").all()[::10]:
        assert cup["x"] - 8 < dot.bounding_box()["x"] < cup["x"] + cup["width"]
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()


@pytest.mark.parametrize(
    "event", ["DragEvent('drop', {dataTransfer: data", "ClipboardEvent('paste', {clipboardData: data"]
)
def test_drop_or_paste_a_picture_that_browsers_cannot_show(page, photos, event):
    Image.open(photos / "chelsea.png").resize((226, 150)).save(tiff := io.BytesIO(), "TIFF")
    page.evaluate(
        f"""(hex) => {{
            const data = new DataTransfer();
            data.items.add(new File([Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16))], "cat.tif"));
            document.body.dispatchEvent(new {event}, bubbles: true}}));
        }}""",
        tiff.getvalue().hex(),
    )
    expect(verified(page)).to_have_text(["chelsea.png"])
    expect(page.locator("#query-image")).to_have_js_property("naturalWidth", 226)


def test_drag_a_box_click_through_and_go_back(page):
    open_picture(page, "collage.jpg")
    stage = page.locator("#stage").bounding_box()
    page.mouse.move(stage["x"] + stage["width"] * 0.5, stage["y"] + stage["height"] * 0.15)
    page.mouse.down()
    page.mouse.move(stage["x"] + stage["width"] + 20, stage["y"] + stage["height"] * 0.85, steps=3)  # past the edge
    page.mouse.up()
    expect(page).to_have_url(re.compile("box="))
    assert list(map(int, page.url.split("box=")[1].split(","))) == pytest.approx([556, 77, 1112, 435], abs=4)
    expect(verified(page)).to_have_count(2)
    assert set(verified(page).all_inner_texts()) == {"collage.jpg", "coffee.png"}
    open_picture(page, "coffee.png")
    expect(page.locator("#box")).to_be_hidden()
    page.go_back()
    expect(page.locator("#query-name")).to_have_text("collage.jpg")
    expect(page.locator("#box")).to_be_visible()


def test_the_keyboard_alone_picks_a_picture_and_a_box(page):
    page.get_by_role("link", name="Search from astronaut.png").press("Enter")
    expect(verified(page)).to_have_count(2)
    for key in ("Tab", "ArrowRight", "ArrowUp", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile("box=128,107,405,363$"))
    searched = page.locator("#box").bounding_box()
    page.keyboard.press("ArrowDown")
    assert page.locator("#box").bounding_box() != searched
    page.keyboard.press("Tab")  # which leaves the results as they are, so the box has to go back
    assert page.locator("#box").bounding_box() == searched
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"picture=\d+$"))


def test_the_slider_drops_features_and_shrinks_the_index(page):
    open_picture(page, "coffee.png")
    page.get_by_text("Saliency and index size").click()
    expect(page.locator("#overlay")).to_be_visible()

    def reading():
        figures = (float(page.inner_text(name).split()[0]) for name in ("#kept", "#projected"))
        return *figures, page.locator("#overlay").evaluate("(canvas) => canvas.toDataURL()")

    before = reading()
    page.get_by_role("slider").fill("0.7")
    after = reading()
    assert 0 < after[0] < before[0] / 2
    assert after[1] < before[1]
    assert after[2] != before[2]
    expect(page.locator("#cap")).to_contain_text(re.compile("at most the best 512 .* never the best"))
    page.get_by_role("button", name="Index: 0.00").click()
    assert reading() == before


def test_a_bad_file_is_explained_and_the_page_goes_on(page, photos):
    page.set_input_files("#file", {"name": MARKUP, "mimeType": "image/jpeg", "buffer": b"some words"})
    expect(page.get_by_role("alert")).to_contain_text(f"Cannot read {MARKUP}: not a picture")
    pillow_heif.from_pillow(painting(1)).save(heic := io.BytesIO(), quality=30)
    page.set_input_files("#file", {"name": "cut.heic", "mimeType": "image/heic", "buffer": heic.getvalue()[:900]})
    expect(page.get_by_role("alert").locator("p")).to_have_text(
        "Cannot read cut.heic: the file is damaged or truncated"
    )
    page.set_input_files("#file", photos / "rocket.jpg")
    expect(verified(page)).to_have_text(["rocket.jpg"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_name_stays_text_in_the_page_and_in_a_report(page, collection, cli, tmp_path):
    open_picture(page, MARKUP)
    page.get_by_role("button", name="Why?").first.click()
    expect(page.locator("#why-text")).to_contain_text(MARKUP)
    assert page.locator("[onerror]").count() == 0
    (path,) = (entry.path for entry in collection.pictures() if entry.path.endswith(MARKUP))
    cli("query", path, "--index", collection.folder, "--html", "found.html", "--verified-only")
    page.goto((tmp_path / "found.html").as_uri())
    expect(page.locator(".name")).to_have_text([MARKUP, MARKUP])
    assert page.locator("[onerror]").count() == 0


def test_loading_failure_and_no_match_each_have_a_state(page, tmp_path):
    held = []
    page.route("**/api/query?*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/query?*"):
        page.set_input_files("#file", paint(tmp_path, [7])[0])
    expect(page.locator("#status")).to_have_text("Searching…")
    expect(page.locator("#results .skeleton").first).to_be_visible()
    held[0].abort()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.get_by_role("button", name="Try again").click()
    expect(page.get_by_text("These pictures only look alike")).to_be_visible()
    page.get_by_label("Verified only").check()
    expect(page.get_by_role("heading", name="No match")).to_be_visible()


def test_a_plain_part_is_said_to_have_too_little_detail(page):
    open_picture(page, "rocket.jpg")
    page.goto(f"{page.url}&box=100,5,280,90")
    expect(page.locator("#remark")).to_contain_text("too little detail")


def test_a_search_by_words_is_offered_where_the_index_can_answer(page, visit, siglip, tmp_path):
    expect(page.locator("#collection figure")).to_have_count(11)
    expect(page.get_by_label("Search by words")).to_be_hidden()
    index = cbir.Index.create(tmp_path / "index", cbir.Settings(model=str(siglip)))
    index.add(paint(tmp_path / "photos", range(3)), workers=1)
    with running(app_of(index)) as url:
        page.goto(url)
        page.get_by_label("Search by words").fill("red & <b>blue</b>")
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Pictures like “red & <b>blue</b>”")).to_be_visible()
        page.reload()
        expect(page.locator("#results .name")).to_have_text(names(index.query_text("red & <b>blue</b>")))


def test_the_openapi_page_works_offline(page):
    page.get_by_role("link", name="API").click()
    expect(page.locator("[data-path='/api/query']").first).to_be_visible()
