"""What differs most between browsers: dragging, the clipped outlines, the drawing of matches, and uploads."""

import numpy as np
import pytest
from PIL import Image

from tests.support.firefox import FIREFOX, firefox_tab

pytestmark = pytest.mark.skipif(not FIREFOX, reason="there is no firefox on PATH; .ci/run installs Debian's")

VERIFIED = "[...document.querySelectorAll('[aria-busy=false] figure:has(.badge) .name')].map((it) => it.textContent)"


def outlined(tab, selector):
    """The edges of the outline's yellow within an element, as fractions of that."""
    tab.wait_for("!document.getAnimations().length")
    box = tab.box(selector)
    part = tab.screenshot().convert("RGB").crop([round(box[edge]) for edge in ("left", "top", "right", "bottom")])
    rows, columns = np.nonzero(np.abs(np.asarray(part, int) - (255, 210, 31)).max(axis=2) < 12)
    return [columns.min() / part.width, rows.min() / part.height, columns.max() / part.width, rows.max() / part.height]


def test_an_upload_a_box_its_outline_and_why(url, photos, tmp_path):
    Image.open(photos / "coffee.png").resize((1800, 1200)).save(large := tmp_path / "large.png", compress_level=1)
    (tmp_path / "profile").mkdir()
    with firefox_tab(tmp_path / "profile") as tab:
        tab.goto(url)
        tab.wait_for("document.querySelector('#totals').textContent")
        tab.choose_file("#file", large)
        tab.wait_for(f"{VERIFIED}.join() === 'coffee.png,collage.jpg'")
        tab.drag("#stage", (0.25, 0.2), (0.75, 0.8))
        box = tab.wait_for("location.hash.split('box=')[1]")
        assert list(map(int, box.split(","))) == pytest.approx([450, 240, 1350, 960], abs=6)
        tab.wait_for("document.querySelector('#results polygon').points[0].x > 100")
        tab.wait_for(f"{VERIFIED}[0] === 'coffee.png'")
        # A 3:2 picture leaves an eighteenth of a 4:3 frame empty above and below.
        assert outlined(tab, "#results .frame") == pytest.approx([0.25, 0.233, 0.75, 0.767], abs=0.03)

        tab.drag("#results .badge")
        tab.wait_for("document.querySelector('#why').open")
        ends = tab.wait_for(
            "[...document.querySelectorAll('#why-pair line')]"
            ".map(({x1, y1, x2, y2}) => [x2.baseVal.value - x1.baseVal.value, y2.baseVal.value - y1.baseVal.value])"
        )
        assert np.abs(np.subtract(ends, (916, 0))).max() < 12
        assert outlined(tab, "#why-pair") == pytest.approx([0.124, 0.2, 0.876, 0.8], abs=0.03)
