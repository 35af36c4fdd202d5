import contextlib

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import cbir
from tests.support import paint
from tests.support.browsing import CHROMIUM, MARKUP
from tests.support.serving import app_of, running

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("there is no chromium on PATH; .ci/run installs Debian's")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page. Every test also checks that no script fails, no dialog opens, and nothing comes from elsewhere."""
    faults, own = [], ("http://127.0.0.1:", "blob:", "data:", "file:")

    def opened(url, is_phone=False):
        viewport = {"width": 390, "height": 760} if is_phone else {"width": 1200, "height": 800}
        page = pages.enter_context(browser.new_page(viewport=viewport, has_touch=is_phone, is_mobile=is_phone))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog) or dialog.dismiss())
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(url)
        return page

    with contextlib.ExitStack() as pages:
        yield opened
    assert not faults


@pytest.fixture(scope="session")
def collection(photos, tmp_path_factory):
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
def url(collection):
    with running(app_of(collection)) as url:
        yield url


@pytest.fixture
def page(visit, url):
    return visit(url)
