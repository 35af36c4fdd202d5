"""What loses nothing is a copy, and the best of a group is the original."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageOps

import cbir
from tests.support import needs_shared_data, painting
from tests.support.datasets import pictures
from tests.support.edits import BICUBIC, BILINEAR, COPIES, LANCZOS, SHARPEN_FOR_THE_WEB, save_changed
from tests.support.scenes import spreadsheet, text_page

CHANGES = {
    "reduced": (lambda image: image.resize((240, 160), LANCZOS), "whole"),
    "reduced a little": (lambda image: image.resize((540, 360), LANCZOS), "whole"),
    "squashed": (lambda image: image.resize((224, 224)), "whole"),
    "32 px": (lambda image: image.resize((32, 32), LANCZOS), "whole"),
    "enlarged": (lambda image: image.resize((1200, 800), BICUBIC), "whole"),
    "enlarged smoothly": (lambda image: image.resize((1000, 667), BILINEAR), "whole"),
    "enlarged in blocks": (lambda image: image.resize((1200, 800), Image.Resampling.NEAREST), "whole"),
    "mirrored": (ImageOps.mirror, "whole"),
    "a quarter turn": (lambda image: image.rotate(90, expand=True).resize((300, 450)), "whole"),
    "turned on a larger canvas": (lambda image: image.rotate(33, BICUBIC, expand=True), "whole"),
    "black bars": (lambda image: ImageOps.expand(image, (0, 80)), "whole"),
    "a white frame": (lambda image: ImageOps.expand(image, 60, "white"), "whole"),
    "letterboxed": (lambda image: ImageOps.pad(image.reduce(3), (200, 200)), "whole"),
    "cropped": (lambda image: image.crop((200, 30, 560, 330)), "part"),
    "cropped and enlarged": (lambda image: image.crop((60, 40, 540, 360)).resize((1200, 800)), "part"),
    "cropped and mirrored": (lambda image: ImageOps.mirror(image.crop((100, 30, 560, 330))), "part"),
    "turned in its frame": (lambda image: image.rotate(14, BICUBIC), "part"),
    "straightened": (lambda image: image.rotate(3, BICUBIC).crop((40, 30, 520, 370)), "part"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_original_is_the_best_though_the_dates_are_equal(collection, cup, change):
    alter, relation = CHANGES[change]
    collection.save("copy.jpg", alter(collection.save("original.jpg", cup, quality=75)))
    collection.save("other.jpg", painting(0))
    assert collection.groups() == [["original.jpg", f"copy.jpg {relation}"]]


@pytest.mark.parametrize(
    ("original", "quality", "copy", "copy_quality"),
    [
        ("z.jpg", 85, "a.jpg", 15),
        ("z.jpg", 70, "a.jpg", 98),
        ("z.jpg", 85, "a.png", 0),
        ("z.jpg", 75, "a.webp", 95),
        ("z.jpg", 85, "a.webp", 75),
        ("z.jpg", 75, "a.jpg", 95),
        ("z.jpg", 75, "a.jpg", 70),
        ("z.png", 0, "a.jpg", 95),
        ("z.png", 0, "a.webp", 80),
        ("z.avif", 70, "a.jpg", 92),
        ("z.png", 0, "a.bmp", 0),
    ],
)
def test_a_conversion_is_never_the_best(collection, cup, original, quality, copy, copy_quality):
    collection.save(copy, collection.save(original, cup, quality=quality).convert("RGB"), quality=copy_quality)
    assert collection.groups() == [[original, f"{copy} whole"]]


@pytest.mark.parametrize(
    ("name", "alter"),
    [
        ("sharpened.jpg", lambda image: ImageOps.scale(image, 0.8, LANCZOS).filter(SHARPEN_FOR_THE_WEB)),
        (
            "aliased.jpg",
            lambda image: Image.fromarray(cv2.resize(np.asarray(image), (480, 320), interpolation=cv2.INTER_CUBIC)),
        ),
    ],
)
def test_a_crisp_reduction_does_not_make_a_soft_original_look_enlarged(collection, cat, name, alter):
    soft = collection.save("original.jpg", cat.resize((600, 400), BICUBIC), quality=95)
    collection.save(name, alter(soft))
    assert collection.groups() == [["original.jpg", f"{name} whole"]]


@pytest.mark.parametrize("original", ["z.jpg", "z.png"])
@pytest.mark.parametrize("copy", ["a.jpg", "a.png"])
def test_a_fine_encoding_of_a_worse_copy_is_not_the_best(collection, cup, original, copy):
    mailed = collection.save("../mailed.jpg", collection.save(original, cup, quality=92), quality=70)
    collection.save(copy, mailed, quality=98)
    assert collection.groups() == [[original, f"{copy} whole"]]


def test_among_equals_the_cameras_metadata_wins_and_then_the_date(collection, cup):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "A camera"
    collection.save("a.png", cup)
    collection.save("b.tif", cup, age=9, quality=None)
    (group,) = collection.index().duplicates()
    assert (collection.name(group.best), group.reason) == ("b.tif", "it is the oldest")
    collection.save("c.png", cup, exif=exif)
    (group,) = collection.index().duplicates()
    assert (collection.name(group.best), group.reason) == ("c.png", "it has the camera's metadata")


def test_real_detail_beats_metadata_and_age(collection, cup):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "A camera"
    collection.save("small.jpg", cup.reduce(2), age=9, exif=exif)
    collection.save("large.jpg", cup)
    assert collection.groups() == [["large.jpg", "small.jpg whole"]]


def test_16_bits_beat_the_same_pixels_in_8(collection, cup):
    collection.save("a.png", cup)
    cv2.imwrite(str(collection.folder / "deep.png"), np.asarray(cup)[..., ::-1].astype("u2") * 257)
    assert collection.groups() == [["deep.png", "a.png whole"]]


def test_more_copies_than_any_shortlist_make_one_group(collection, cup):
    collection.save("original.png", cup)
    for quality in range(80, 91):
        collection.save(f"large{quality}.jpg", cup, quality=quality)
        collection.save(f"small{quality}.jpg", cup.reduce(3), quality=quality)
    (group,) = collection.groups()
    assert (len(group), group[0]) == (23, "original.png")


def test_icons_and_skies_pair_without_keypoints(collection):
    for number, colour in enumerate(("navy", "olive")):
        icon = Image.new("RGB", (48, 48), colour)
        ImageDraw.Draw(icon).rectangle((0, 0, 48, 20), "white")
        collection.save(f"icon{number}.png", icon)
        rows = np.linspace((60 + 40 * number, 130, 220), (200, 215, 240), 300).astype(np.uint8)
        sky = collection.save(f"sky{number}.png", Image.fromarray(np.repeat(rows[:, None], 400, axis=1)))
    collection.save("icon copy.bmp", icon)
    collection.save("sky copy.jpg", sky.resize((200, 150)))
    assert collection.groups() == [["icon1.png", "icon copy.bmp whole"], ["sky1.png", "sky copy.jpg whole"]]


@pytest.mark.parametrize("draw", [spreadsheet, text_page])
@pytest.mark.parametrize(("zoom", "quality"), [(1, 60), (0.75, 70), (0.4, 85)])
def test_a_copy_of_one_screen_or_page_finds_that_one_among_its_like(collection, draw, zoom, quality):
    for seed in range(6):
        collection.save(f"{seed}.png", draw(seed), compress_level=1)
    collection.save("mailed.jpg", ImageOps.scale(draw(4), zoom, LANCZOS), quality=quality)
    assert collection.groups() == [["4.png", "mailed.jpg whole"]]


def test_a_large_photo_pairs_with_its_turned_and_cropped_copies(collection):
    noise = np.random.default_rng(0).normal(0, 6, (2250, 3000, 1))
    large = Image.fromarray((np.asarray(painting(1, (3000, 2250))) * 0.8 + 20 + noise).clip(0, 255).astype(np.uint8))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    large = ImageOps.exif_transpose(
        collection.save("camera.jpg", large.crop((0, 0, 2997, 2245)), exif=exif, quality=92)
    )
    collection.save("upright.jpg", large, quality=80)
    collection.save("crop.jpg", large.crop((301, 203, 2100, 2500)), quality=80)
    collection.save("mail.jpg", large.resize((600, 801), LANCZOS))
    assert collection.groups() == [["camera.jpg", "mail.jpg whole", "upright.jpg whole", "crop.jpg part"]]


def test_every_frame_of_a_copy_agrees(collection):
    first, *rest = (painting(seed) for seed in range(3))
    collection.save("scan.tif", first, save_all=True, append_images=rest, quality=None)
    collection.save("scan.webp", first, save_all=True, append_images=rest, quality=95)
    assert collection.groups() == [["scan.tif", "scan.webp whole"]]


def test_a_raw_file_and_its_jpeg_are_one_picture_and_a_raw_file_is_never_safe(collection, cup):
    # The name marks a RAW file here; its content is the preview that a real one embeds.
    collection.save("raw/IMG_1.CR2", cup.reduce(2), format="JPEG")
    collection.save("img_1.jpg", cup)
    assert collection.groups(similar=True) == []
    collection.save("print.jpg", cup.resize((450, 300)))
    collection.save("other.CR2", cup.reduce(3), format="JPEG")
    assert collection.groups() == [["img_1.jpg", "print.jpg whole"]]
    (group,) = collection.index().duplicates(similar=True)
    assert group.best.raw == str(collection.folder / "raw/IMG_1.CR2")
    assert [(copy.relation, copy.safe) for copy in group.pictures[1:]] == [("whole", True), ("master", False)]


@pytest.mark.parametrize("settings", [cbir.Settings(features="color"), cbir.Settings(features="surf")], ids=str)
def test_other_features_find_copies_too(collection, cup, settings):
    collection.save("small.jpg", collection.save("large.jpg", cup).reduce(2))
    assert collection.groups(collection.index(settings)) == [["large.jpg", "small.jpg whole"]]


@needs_shared_data
def test_planted_copies_are_found_among_other_views_of_the_same_objects(tmp_path):
    originals, kinds = pictures("ukbench")[400:464], list(COPIES)
    expected = {
        frozenset((original, str(save_changed(original, kinds[number % len(kinds)], tmp_path / str(number), number))))
        for number, original in enumerate(originals)
    }
    index = cbir.Index.create(tmp_path / "index")
    index.add(originals, tmp_path)
    found = {frozenset(copy.path for copy in group.pictures) for group in index.duplicates()}
    assert found <= expected
    assert len(found) >= 0.95 * len(expected)


def test_a_mirrored_crop_of_a_symmetric_thing_is_found(collection):
    scene = painting(3, (640, 480))
    scene.paste(ImageOps.mirror(scene.crop((140, 60, 320, 420))), (320, 60))
    collection.save("copy.jpg", ImageOps.mirror(collection.save("original.jpg", scene).crop((30, 20, 590, 450))))
    assert collection.groups() == [["original.jpg", "copy.jpg part"]]
