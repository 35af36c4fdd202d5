import os
import random
import shutil
from importlib import resources

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageOps

import cbir
from scripts.benchmarks import duplicates as planting
from tests.support import names, needs_shared_data, paint, painting
from tests.support.datasets import pictures
from tests.support.pages import Page

BICUBIC = Image.Resampling.BICUBIC


@pytest.fixture
def grouped(tmp_path):
    """Saves the pictures among any already there, and gives each group as (name, relation) pairs."""
    (folder := tmp_path / "photos").mkdir()

    def run(images=(), settings=None):
        for name, image in dict(images).items():
            image.convert("RGB").save(folder / name, "JPEG", quality=85)
        index = cbir.Index.create(tmp_path / "index", settings, exist_ok=True)
        index.add(folder, workers=1)
        return [[(os.path.relpath(c.path, folder), c.relation) for c in group.pictures] for group in index.duplicates()]

    run.folder = folder
    return run


@pytest.fixture
def cup(photos):
    return Image.open(photos / "coffee.png")


@pytest.mark.parametrize(
    ("edit", "relation"),
    [
        pytest.param(lambda cup: cup.resize((240, 160)), "whole", id="resized"),
        pytest.param(lambda cup: cup.resize((480, 360)), "whole", id="stretched"),
        pytest.param(lambda cup: cup.convert("L").resize((540, 360)), "whole", id="grey"),
        pytest.param(lambda cup: cup.crop((200, 30, 560, 330)), "part", id="cropped"),
        pytest.param(lambda cup: cup.crop((60, 40, 540, 360)).resize((1200, 800)), "part", id="cropped and enlarged"),
        pytest.param(lambda cup: cup.rotate(90, expand=True).resize((300, 450)), "whole", id="a quarter turn"),
        pytest.param(lambda cup: cup.rotate(33, BICUBIC, expand=True), "whole", id="turned on a larger canvas"),
        pytest.param(lambda cup: cup.rotate(14, BICUBIC), "part", id="turned in its frame"),
        pytest.param(lambda cup: cup.rotate(3, BICUBIC).crop((40, 30, 520, 370)), "part", id="straightened"),
        pytest.param(lambda cup: ImageOps.pad(cup.reduce(3), (200, 200)), "whole", id="letterboxed"),
    ],
)
def test_an_edit_is_a_copy_and_the_original_is_the_best(grouped, cup, edit, relation):
    found = grouped({"edit.jpg": edit(cup), "original.jpg": cup, "other.jpg": painting(0)})
    assert found == [[("original.jpg", "best"), ("edit.jpg", relation)]]


def test_among_equal_sizes_the_best_is_neither_much_smaller_nor_later(grouped, cup):
    cup.save(grouped.folder / "a.jpg", quality=15)
    planting.watermarked(cup, np.random.default_rng(1)).save(grouped.folder / "b.jpg", quality=92)
    cup.save(grouped.folder / "c.jpg", quality=85)
    for name, day in (("a.jpg", 1), ("b.jpg", 3), ("c.jpg", 2)):
        os.utime(grouped.folder / name, (day * 86400,) * 2)
    assert grouped() == [[("c.jpg", "best"), ("b.jpg", "whole"), ("a.jpg", "whole")]]


def test_identical_files_need_no_features_and_a_link_is_never_the_best(grouped):
    Image.new("RGB", (64, 64), "navy").save(grouped.folder / "plain.png")
    Image.new("RGB", (64, 64), "olive").save(grouped.folder / "other.png")
    shutil.copy(grouped.folder / "plain.png", grouped.folder / "plain again.png")
    (grouped.folder / "a.png").symlink_to("plain.png")
    ((best, *others),) = grouped()
    assert best == ("plain.png", "best")
    assert {relation for _, relation in others} == {"identical"}


def test_another_photo_of_the_same_thing_is_no_copy(grouped, cup):
    views = {side: Image.open(resources.files("skimage") / f"data/motorcycle_{side}.png") for side in ("left", "right")}
    tilted = cup.transform(cup.size, Image.Transform.PERSPECTIVE, (0.9, 0.02, 20, 0, 0.9, 15, 8e-5, 5e-5), BICUBIC)
    burst = {f"burst{shift}.jpg": painting(1, (700, 500)).crop((shift, 0, 640 + shift, 480)) for shift in (0, 12)}
    images = {"left.jpg": views["left"], "nearer.jpg": views["right"].crop((60, 60, 600, 440))}
    assert grouped(images | burst | {"cup.jpg": cup, "tilted.jpg": tilted}) == []
    index = cbir.Index.open(grouped.folder.parent / "index")
    for name in ("left.jpg", "cup.jpg", "burst0.jpg"):  # a search does match them
        assert len(index.query(grouped.folder / name, verified_only=True)) == 2


def test_a_shared_logo_or_watermark_joins_nothing(grouped):
    logo, images = painting(9, (150, 110)), {}
    for seed, colour in enumerate(("skyblue", "tan")):
        images[f"busy{seed}.jpg"] = painting(seed, (640, 480))
        images[f"busy{seed}.jpg"].paste(logo, (470, 350))
        images[f"plain{seed}.jpg"] = Image.new("RGB", (640, 480), colour)
        ImageDraw.Draw(images[f"plain{seed}.jpg"]).text((200, 400), "© A studio's name, 2024", font_size=36)
    assert grouped(images | {"logo.jpg": logo}) == []


def test_a_crop_of_two_pictures_does_not_join_them(grouped):
    wide = painting(2, (700, 400))
    edges = {"left.jpg": (0, 500), "right.jpg": (200, 700), "middle.jpg": (220, 480)}
    (group,) = grouped({name: wide.crop((left, 0, right, 400)) for name, (left, right) in edges.items()})
    assert group[1:] == [("middle.jpg", "part")]


def test_more_copies_than_the_shortlist_make_one_group(grouped, cup):
    for quality in range(80, 91):
        cup.save(grouped.folder / f"large{quality}.jpg", quality=quality)
        cup.reduce(3).save(grouped.folder / f"small{quality}.jpg", quality=quality)
    (group,) = grouped()
    assert (len(group), group[0][0]) == (22, "large90.jpg")


def test_a_raw_file_and_its_jpeg_are_one_picture(grouped, cup, cli):
    # The name marks a RAW file here; its content is the preview that a real one embeds.
    assert grouped({"IMG_1.CR2": cup.reduce(2), "img_1.jpg": cup}) == []
    (grouped.folder / "raw").mkdir()
    (grouped.folder / "IMG_1.CR2").rename(grouped.folder / "raw" / "IMG_1.CR2")
    assert grouped() == []
    assert grouped({"print.jpg": cup.resize((900, 600))}) == [[("img_1.jpg", "best"), ("print.jpg", "whole")]]
    assert cli("duplicates", "--json").json["groups"][0]["pictures"][0]["raw"] == str(grouped.folder / "raw/IMG_1.CR2")


def test_dense_features_find_identical_files_and_say_so(grouped, caplog):
    images = {"a.jpg": painting(0), "b.jpg": painting(0), "c.jpg": painting(1)}
    assert grouped(images, cbir.Settings(features="color")) == [[("a.jpg", "best"), ("b.jpg", "identical")]]
    assert "only identical files" in caplog.text


def test_the_command_works_offline_and_touches_nothing(cli, tmp_path):
    original, _ = paint(tmp_path / "photos", [0, 1])
    cli("index", "photos", "--workers", 1)
    assert cli("duplicates").out == "No duplicates among 2 pictures.\n"
    painting(0).resize((200, 150)).save(small := original.with_name("small.png"))
    cli("index", "--workers", 1)
    before = {path: path.read_bytes() for path in original.parent.iterdir()}

    outcome = cli("duplicates", "--json", "--html", "found.html")
    (group,) = outcome.json["groups"]
    assert (group["best"], [copy["path"] for copy in group["pictures"]]) == (str(original), [str(original), str(small)])
    assert len(Page(tmp_path / "found.html").images()) == 2
    assert cli("duplicates", "--html", small).status == 2
    assert {path: path.read_bytes() for path in original.parent.iterdir()} == before

    original.parent.rename(tmp_path / "unplugged")
    offline = cli("duplicates")
    assert [line.split()[-1] for line in offline.out.splitlines()[1:3]] == ["photos/0.jpg", "photos/small.png"]
    assert "offline" in offline.err
    cli("remove", small)
    assert cli("duplicates", "--json").json == {"groups": []}


@needs_shared_data
def test_planted_copies_are_found_among_other_views_of_the_same_objects(tmp_path):
    originals = pictures("ukbench")[400:464]
    planted = planting.plant(originals, tmp_path / "copies")
    index = cbir.Index.create(tmp_path / "index")
    index.add(*originals, tmp_path / "copies")
    found = {frozenset(copy.path for copy in group.pictures) for group in index.duplicates()}
    expected = {frozenset((copy, original)) for copy, (original, _) in planted.items()}
    assert found <= expected
    assert len(found) >= 0.95 * len(expected)


def test_forms_that_are_filled_in_differently_are_no_copies_but_a_stamped_one_is(tmp_path):
    def form(seed):
        image, figures = Image.new("RGB", (900, 1200), "white"), random.Random(seed)
        draw = ImageDraw.Draw(image)
        draw.text((70, 70), "Quarterly statement", "navy", font_size=60)
        for row, label in enumerate(["Account", "Period", "Units used", "Standing charge", "Tax", "Total due"]):
            draw.text((70, 350 + 90 * row), label, "black", font_size=32)
            draw.text((620, 350 + 90 * row), f"{figures.uniform(100, 99999):.2f}", "black", font_size=32)
        return image

    for seed in range(4):
        form(seed).save(tmp_path / f"{seed}.png")
    stamped = form(0)
    ImageDraw.Draw(stamped).text((400, 1050), "PAID", "red", font_size=40)
    stamped.save(tmp_path / "stamped.png")
    index = cbir.Index.create(tmp_path / "index")
    index.add(tmp_path)
    assert [sorted(names(group.pictures)) for group in index.duplicates()] == [["0.png", "stamped.png"]]
