import subprocess
import sys

from tests.support import CHECKOUT, ENVIRONMENT
from tests.support.pages import Page


def test_the_demo_finds_its_crop_in_every_picture_that_holds_it(tmp_path):
    output = subprocess.check_output(
        [sys.executable, CHECKOUT / "scripts/demo.py", tmp_path], env=ENVIRONMENT, text=True
    )
    found = {line.split()[-1] for line in output.splitlines() if "matching features" in line}
    assert found == {f"photos/{name}" for name in ("astronaut.png", "newspaper.jpg", "postcard.jpg", "poster.jpg")}
    assert len(Page(tmp_path / "results.html").all("polygon")) == 4
