"""What the browser tests share."""

import shutil

from playwright.sync_api import expect

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
MARKUP = "<img src=x onerror=alert(1)>.jpg"


def verified(page):
    return page.locator("#results[aria-busy=false] figure", has=page.locator(".badge")).locator(".name")


def open_picture(page, name):
    page.get_by_role("link", name=f"Search from {name}").click()
    expect(page.locator("#query-name")).to_have_text(name)
    expect(verified(page).first).to_have_text(name)


def poll(page):
    """What the page does by itself every few seconds."""
    page.evaluate("import('./static/status.js').then((module) => module.readStatus())")
