import demo
from support import ENVIRONMENT
from test_html import Page


def test_the_demo_finds_its_crop_in_every_picture_that_holds_it(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    demo.demo(tmp_path)
    found = {line.split()[-1] for line in capfd.readouterr().out.splitlines() if "inliers" in line}
    assert found == {f"photos/{name}" for name in ("astronaut.png", "newspaper.jpg", "postcard.jpg", "poster.jpg")}
    assert len(Page(tmp_path / "results.html").all("polygon")) == 4
