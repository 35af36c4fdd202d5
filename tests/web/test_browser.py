"""The served page and the reports, in a real browser."""

import io
import re
import shutil

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cbir
from tests.support import paint
from tests.support.serving import served

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "<img src=x onerror=alert(1)>.jpg"

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="there is no chromium on PATH; .ci/run installs Debian's")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture(scope="module")
def index(photos, tmp_path_factory):
    """The photos, two of them again in a collage, and a picture whose name is markup."""
    folder = tmp_path_factory.mktemp("collection")
    collage = Image.new("RGB", (1112, 512), "white")
    collage.paste(Image.open(photos / "astronaut.png"))
    collage.paste(Image.open(photos / "coffee.png"), (512, 56))
    collage.save(folder / "collage.jpg", quality=90)
    paint(folder, [0])[0].rename(folder / MARKUP)
    index = cbir.Index.create(tmp_path_factory.mktemp("index"))
    index.add(photos, folder, workers=1)
    return index


@pytest.fixture(scope="module")
def url(index):
    with served(index.folder, "--no-token") as (url, _):
        yield url


@pytest.fixture
def page(browser, url):
    """Every test also checks that no script fails, no dialog opens, and nothing is fetched from elsewhere."""
    page, faults = browser.new_page(viewport={"width": 1200, "height": 800}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
    page.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "data:", "file:")) or faults.append(r.url))
    page.goto(url)
    yield page
    page.close()
    assert not faults


def verified(page):
    return page.locator("#results[aria-busy=false] figure", has=page.locator(".badge")).locator(".name")


def open_picture(page, name):
    page.get_by_role("link", name=f"Search from {name}").click()
    expect(page.locator("#query-name")).to_have_text(name)
    expect(verified(page).first).to_have_text(name)


def test_pick_a_picture_and_see_why_it_matched(page, index, photos):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a picture").click()
    chooser.value.set_files(photos / "coffee.png")
    expect(verified(page)).to_have_text(["coffee.png", "collage.jpg"])
    page.get_by_role("button", name="Why?").last.click()
    expect(page.locator("#why-pair circle")).to_have_count(2 * index.query(photos / "coffee.png")[1].inliers)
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


def test_a_bad_file_is_explained_and_the_page_goes_on(page, photos):
    page.set_input_files("#file", {"name": MARKUP, "mimeType": "image/jpeg", "buffer": b"some words"})
    expect(page.get_by_role("alert")).to_contain_text(f"Cannot read {MARKUP}: not a picture")
    page.set_input_files("#file", photos / "rocket.jpg")
    expect(verified(page)).to_have_text(["rocket.jpg"])
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_name_stays_text_in_the_page_and_in_a_report(page, index, cli, tmp_path):
    open_picture(page, MARKUP)
    page.get_by_role("button", name="Why?").click()
    expect(page.locator("#why-text")).to_contain_text(MARKUP)
    assert page.locator("[onerror]").count() == 0
    (path,) = (entry.path for entry in index.pictures() if entry.path.endswith(MARKUP))
    cli("query", path, "--index", index.folder, "--html", "found.html", "--verified-only")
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


def test_a_bookmark_of_a_removed_picture_leads_to_the_collection(page, url):
    page.goto(f"{url}#picture=999")
    expect(page.get_by_role("alert")).to_contain_text("No indexed picture")
    expect(page.locator("#collection figure")).to_have_count(11)


def test_a_phone_needs_no_sideways_scrolling_in_light_or_dark(page):
    page.set_viewport_size({"width": 320, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    open_picture(page, MARKUP)
    page.keyboard.press("Tab")  # the keys' legend comes and goes without moving anything
    page.get_by_role("button", name="Why?").click()
    page.get_by_role("button", name="Close").click()
    page.get_by_text("Saliency and index size").click()
    expect(page.locator("#overlay")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 320
    for scheme, is_bright in (("light", True), ("dark", False)):
        page.emulate_media(color_scheme=scheme)
        assert (Image.open(io.BytesIO(page.screenshot())).convert("L").getpixel((2, 2)) > 128) == is_bright


def test_the_openapi_page_works_offline(page):
    page.get_by_role("link", name="API").click()
    expect(page.locator("[data-path='/api/query']").first).to_be_visible()


def test_an_empty_index_behind_a_token_fills_while_it_is_served(page, tmp_path):
    index = cbir.Index.create(tmp_path / "index")
    with served(index.folder, "--token", "a+long/secret") as (url, _):
        page.goto(url)
        expect(page.get_by_role("heading", name="No pictures yet")).to_be_visible()
        assert "token" not in page.url
        paths = paint(tmp_path / "photos", [0])
        for number in range(1, 62):
            shutil.copy(paths[0], paths[0].with_stem(str(number)))
        index.add(tmp_path / "photos", workers=1)
        paths[0].unlink()
        page.reload()
        expect(page.locator("#collection figure").first).to_contain_text("Offline")
        page.get_by_role("button", name="Show more pictures").click()
        expect(page.locator("#collection figure")).to_have_count(62)
