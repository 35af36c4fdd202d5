"""Make docs/images/page.png: the served page, on the demo's pictures. It needs the test extra and Chromium."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import cbir
from scripts.common import CHECKOUT
from scripts.demo import make_pictures
from tests.support.serving import served


def main():
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        make_pictures(folder := Path(name))
        cbir.Index.create(folder / "index").add(folder / "photos")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1340, "height": 540})
        with served(folder / "index") as (url, _):
            page.goto(url)
            page.get_by_role("link", name="Search from astronaut.png").click()
            page.wait_for_selector("#results .badge")
            page.goto(f"{page.url}&box=100,15,345,300")
            page.wait_for_selector("#whole")
            page.wait_for_selector("#results[aria-busy=false]")
            page.wait_for_function("() => [...document.querySelectorAll('#results img')].every((img) => img.complete)")
            # The temporary folder's name would mean nothing to a reader.
            page.locator(".folder bdi").evaluate_all("(all) => all.forEach((it) => it.textContent = 'photos')")
            page.mouse.move(0, 0)
            shot = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
    (CHECKOUT / "docs" / "images").mkdir(parents=True, exist_ok=True)
    shot.convert("RGB").save(CHECKOUT / "docs" / "images" / "page.png", optimize=True)


if __name__ == "__main__":
    main()
