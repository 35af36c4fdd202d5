"""`cbir show` and `cbir.show`."""

import errno
import io
import os

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

import cbir
from cbir.report.overlay import heat_map
from tests.support import paint, painting

KEPT, ON_OBJECT, OFF_OBJECT = (0x3D, 0xDC, 0x5C), (0x3D, 0xDC, 0x5C), (0xC0, 0x4D, 0xFF)


def pixels_of(colour, png):
    return (np.asarray(Image.open(io.BytesIO(png)).convert("RGB")) == colour).all(axis=2)


def test_it_needs_no_index_and_makes_none(cli, tmp_path):
    paint(tmp_path, [1])
    shown = cli("show", "1.jpg", "--json").json
    assert shown["path"] == str(tmp_path / "1-saliency.png")
    assert [(panel["saliency"], panel["kept"]) for panel in shown["panels"]] == [("gbvs", 512)]
    assert Image.open(shown["path"]).format == "PNG"
    assert sorted(os.listdir()) == ["1-saliency.png", "1.jpg"]


def test_measures_and_thresholds_go_side_by_side(cli, tmp_path):
    paint(tmp_path, [1])
    options = ["--saliency", "gbvs,harris", "--threshold", "0.2,0.5", "--threshold", "0.8", "--max-features", 0]
    panels = cli("show", "1.jpg", *options, "--json").json["panels"]
    assert [(p["saliency"], p["threshold"]) for p in panels] == [
        (m, t) for m in ("gbvs", "harris") for t in (0.2, 0.5, 0.8)
    ]
    assert panels[0]["kept"] > panels[1]["kept"] > panels[2]["kept"]
    assert len({panel["kept"] + panel["dropped"] for panel in panels}) == 1


def test_the_picture_has_a_mark_for_each_kept_feature():
    few, many = (cbir.show(painting(1), max_features=cap).png for cap in (50, 200))
    assert pixels_of(KEPT, many).sum() / pixels_of(KEPT, few).sum() == pytest.approx(4, rel=0.25)


def test_it_shows_what_the_index_keeps_and_learns_what_the_index_lacks(cli, tmp_path):
    paint(tmp_path / "set", range(8))
    settings = ["--features", "color:24", "--saliency", "contextual", "--sampling", "sequential", "--threshold", 0.5]
    assert cli("index", "set", *settings).status == 0
    stored = len(next(cbir.Index.open().store.catalogue.records())[1].features)
    panels = cli("show", "set/0.jpg", "--saliency", "contextual,contextual-location,gbvs", "--json").json["panels"]
    assert panels[0]["kept"] == stored < 512
    assert len({panel["kept"] for panel in panels}) == 3


def test_features_are_coloured_by_an_object_models_vote(cli, tmp_path):
    def dotted(seed):
        random, canvas = np.random.default_rng(seed), np.full((240, 320, 3), 230, np.uint8)
        for centre in random.integers(0, (320, 240), (400, 2)).tolist():
            cv2.circle(canvas, centre, 3, (20, 20, 20), -1, cv2.LINE_AA)
        return Image.fromarray(canvas)

    paint(tmp_path / "plain", range(10))
    (tmp_path / "dotted").mkdir()
    for seed in range(10):
        dotted(seed).save(f"dotted/{seed}.png")
    scene = painting(99)
    scene.paste(dotted(99).crop((0, 0, 160, 240)))
    scene.save("scene.png")
    assert cli("index", "plain", "--saliency", "uniform").status == 0
    assert cli("object", "train", "dots", "--positive", "dotted", "--negative", "plain").status == 0
    shown = cli("show", "scene.png", "--object", "dots", "--json").json
    assert 100 < shown["panels"][0]["on_object"] < shown["panels"][0]["kept"] - 100
    png = (tmp_path / "scene-saliency.png").read_bytes()
    on, off = (np.nonzero(pixels_of(colour, png))[1] for colour in (ON_OBJECT, OFF_OBJECT))
    assert np.quantile(on, 0.75) < np.quantile(off, 0.25)
    assert "no other --features" in cli("show", "scene.png", "--object", "dots", "--features", "surf").err
    assert cli("show", "scene.png", "--object", "stripes").status == 1


def test_values_at_keypoints_are_spread_around_them():
    heat = heat_map(np.array([[30.0, 20], [170, 80]]), np.array([0.25, 1]), 192, 96)
    assert (heat[22, 32], heat[78, 168]) == pytest.approx((0.25, 1))
    assert np.isnan(heat[90, 90])


@pytest.mark.parametrize("size", [(1, 1), (3000, 40), (40, 3000)])
def test_a_picture_without_features_is_drawn_too(size):
    overlay = cbir.show(Image.new("RGB", size, "grey"), saliency="harris")
    assert (overlay.panels[0].kept, overlay.panels[0].dropped) == (0, 0)
    assert max(Image.open(io.BytesIO(overlay.png)).size) < 2500


def test_any_file_name_is_only_text(cli, tmp_path):
    painting(1).save(name := os.fsdecode(b"$\\frac{ \xff\n\xe5\x86\x99.jpg"), "JPEG")
    assert os.path.exists(cli("show", name, "--json").json["path"])


def test_only_its_own_unedited_output_is_replaced(cli, tmp_path):
    painting(1).save("photo.png")
    os.symlink("photo.png", "link.png")
    assert cli("show", "photo.png", "-o", "out.png").status == cli("show", "photo.png", "-o", "out.png").status == 0
    with Image.open("out.png") as drawn:
        drawn.putpixel((0, 0), (1, 2, 3))
        notes = PngImagePlugin.PngInfo()
        notes.add_text("cbir", drawn.info["cbir"])
        drawn.save("edited.png", pnginfo=notes)
    for image, output in [
        ("photo.png", "photo.png"),
        ("out.png", "link.png"),
        ("photo.png", "edited.png"),
        ("out.png", "out.png"),
    ]:
        before = (tmp_path / output).read_bytes()
        outcome = cli("show", image, "-o", output)
        assert outcome.status == 2 and "never replaced" in outcome.err
        assert (tmp_path / output).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("1.jpg --saliency contextual", 1, "learns from a collection"),
        ("1.jpg --threshold 0.5,2", 2, "from 0 to 1"),
        ("1.jpg --threshold high", 2, "give numbers"),
        ("1.jpg --sampling sequential", 2, "use --saliency contextual"),
        ("1.jpg -o out.jpg", 2, "ends in .png"),
        ("1.jpg -o absent/out.png", 2, "there is no folder"),
        ("1.jpg --index absent", 1, "no index"),
        ("1.jpg --object horse", 1, "no index"),
        ("1.jpg --threshold " + ",".join(["0.5"] * 61), 2, "61 panels"),
        ("absent.jpg", 1, "no such file"),
    ],
)
def test_a_wrong_call_gets_one_line_and_writes_nothing(cli, tmp_path, arguments, status, reason):
    paint(tmp_path, [1])
    outcome = cli("show", *arguments.split())
    assert (outcome.status, outcome.err.count("\n")) == (status, 1)
    assert reason in outcome.err
    assert os.listdir() == ["1.jpg"]


def test_a_folder_that_cannot_be_entered_is_not_called_missing(cli, tmp_path):
    paint(tmp_path, [1])
    os.symlink("loop", "loop")  # root may enter any folder that is merely closed
    outcome = cli("show", "1.jpg", "-o", "loop/inner/out.png")
    assert (outcome.status, os.strerror(errno.ELOOP) in outcome.err) == (1, True)
