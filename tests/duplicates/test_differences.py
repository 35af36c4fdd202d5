"""Whatever a person could see is never offered for deletion."""

from importlib import resources

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter, ImageFont, ImageOps

from cbir.duplicates import groups
from cbir.duplicates.judgement import Link
from tests.support import painting
from tests.support.edits import BICUBIC, LANCZOS, redacted, retouched, watermarked
from tests.support.scenes import spreadsheet, text_page


def written(image, text, where, size, colour="black"):
    edited = image.copy()
    ImageDraw.Draw(edited, "RGBA").text(where, text, colour, ImageFont.load_default(size))
    return edited


def dotted(image, colour):
    edited = image.copy()
    ImageDraw.Draw(edited).ellipse((300, 40, 308, 48), colour)
    return edited


RANDOM = np.random.default_rng
EDITS = {
    "watermark": (lambda image: watermarked(image, RANDOM(1)), "edited"),
    "faint watermark": (lambda image: written(image, "PROOF", (60, 300), 40, (255, 255, 255, 30)), "edited"),
    "small date stamp": (lambda image: written(image, "'98", (540, 370), 11, "orange"), "edited"),
    "redaction": (lambda image: redacted(image, RANDOM(0)), "edited"),
    "blurred spot": (lambda image: retouched(image, RANDOM(0)), "edited"),
    "a spot of colour": (lambda image: dotted(image, (40, 160, 200)), "edited"),
    "blur": (lambda image: image.filter(ImageFilter.GaussianBlur(2.5)), "edited"),
    "grey": (lambda image: image.convert("L"), "recoloured"),
    "a little brighter": (lambda image: ImageEnhance.Brightness(image).enhance(1.05), "recoloured"),
    "more saturated": (lambda image: ImageEnhance.Color(image).enhance(1.15), "recoloured"),
}


@pytest.mark.parametrize("name", EDITS)
@pytest.mark.parametrize("zoom", [1, 0.7])
def test_an_edit_is_only_similar(collection, cup, name, zoom):
    edit, relation = EDITS[name]
    collection.save("edit.jpg", ImageOps.scale(edit(collection.save("original.jpg", cup, age=9)), zoom, LANCZOS))
    assert collection.groups() == []
    assert collection.groups(similar=True) == [["original.jpg", f"edit.jpg {relation}"]]


def test_a_faint_mark_on_a_plain_sky_is_an_edit(collection, cup):
    cup.paste((228, 228, 228), (0, 0, 600, 80))
    collection.save("edit.jpg", written(collection.save("original.jpg", cup, age=9), "SAMPLE", (60, 30), 16, "white"))
    assert collection.groups(similar=True) == [["original.jpg", "edit.jpg edited"]]


def test_a_change_of_saturation_shows_where_little_is_coloured(collection, cup):
    dull = cup.convert("L").convert("RGB")
    dull.paste(ImageEnhance.Color(cup.crop((150, 120, 350, 300))).enhance(0.4), (150, 120))
    collection.save("edit.jpg", ImageEnhance.Color(collection.save("original.jpg", dull, age=9)).enhance(1.25))
    assert collection.groups(similar=True) == [["original.jpg", "edit.jpg recoloured"]]


def test_where_it_differs_is_given_in_the_edits_own_pixels(collection, cup):
    edit = ImageOps.mirror(collection.save("original.jpg", cup, age=9)).reduce(2)
    ImageDraw.Draw(edit).rectangle((30, 150, 70, 170), "blue")
    collection.save("edit.jpg", edit)
    (group,) = collection.index().duplicates(similar=True)
    (box,) = group.pictures[1].differences
    assert [*np.min(box, axis=0), *np.max(box, axis=0)] == pytest.approx([30, 150, 70, 170], abs=16)


@pytest.mark.parametrize(("before", "after"), [("130.50", "180.50"), ("130.50", "130,50"), ("5", "6"), ("", "-")])
@pytest.mark.parametrize(("name", "quality"), [("b.png", 0), ("b.jpg", 75)])
def test_one_small_character_tells_two_screens_apart(collection, before, after, name, quality):
    collection.save("a.png", written(spreadsheet(0), before, (900, 18), 13, "white"), compress_level=1)
    collection.save(name, written(spreadsheet(0), after, (900, 18), 13, "white"), quality=quality, compress_level=1)
    assert collection.groups() == []


@pytest.mark.parametrize(
    ("zoom", "quality", "resampler"), [(1, 50, LANCZOS), (0.5, 60, BICUBIC), (0.6, 85, Image.Resampling.HAMMING)]
)
@pytest.mark.parametrize("turn", [0, 90])
def test_a_digit_that_differs_by_less_than_the_jpegs_noise_is_still_an_edit(collection, zoom, quality, resampler, turn):
    page = text_page(2).convert("RGB").crop((0, 600, 900, 1200))
    forms = {digit: written(page, f"No. 1{digit}4", (501, 540), 9 / zoom) for digit in "68"}
    collection.save("6.png", forms["6"], age=9)
    for digit, form in forms.items():
        collection.save(
            f"{digit}.jpg", ImageOps.scale(form, zoom, resampler).rotate(turn, expand=True), quality=quality
        )
    assert collection.groups() == [["6.png", "6.jpg whole"]]
    (group,) = collection.index().duplicates(similar=True)
    (box,) = next(copy.differences for copy in group.pictures if copy.relation == "edited")
    centre = np.multiply((545, 378) if turn else (522, 545), zoom)
    assert np.mean(box, axis=0) == pytest.approx(centre, abs=25)


def test_one_digit_tells_two_large_scans_apart(collection):
    scan = text_page(0).resize((2700, 3600), BICUBIC).convert("RGB")
    for digit in "38":
        collection.save(f"{digit}.jpg", written(scan, f"No. 1{digit}7", (2000, 3450), 18))
    assert collection.groups() == []
    assert len(collection.groups(similar=True)) == 1


def test_forms_with_other_numbers_differ_and_the_mailed_ones_are_copies(collection):
    form = text_page(1).convert("RGB")
    for month in range(1, 9):
        invoice = collection.save(f"{month}.png", written(form, f"Total due: {117 * month}.40", (500, 1140), 26))
        if month % 3 == 1:
            collection.save(f"mailed{month}.jpg", invoice.resize((675, 900), LANCZOS), quality=70)
    assert collection.groups() == [[f"{month}.png", f"mailed{month}.jpg whole"] for month in (1, 4, 7)]


def test_captions_and_a_products_colours(collection, cat):
    for number, words in enumerate(["ON THE FIRST TRY", "WHERE IS MY COFFEE", "NOBODY TOLD ME"]):
        collection.save(f"meme{number}.jpg", written(cat, words, (60, 250), 32, "white"))
    for colour in ("firebrick", "green", "royalblue"):
        shirt = Image.new("RGB", (400, 400), "white")
        ImageDraw.Draw(shirt).regular_polygon((200, 200, 170), 6, fill=colour)
        collection.save(f"{colour}.jpg", written(shirt, "TRAIL\nCLUB\n1987", (140, 120), 44, "white"))
    assert collection.groups() == []
    assert sorted(map(len, collection.groups(similar=True))) == [3, 3]


def test_three_edits_that_beat_each_other_in_turn_are_one_group():
    corners = np.array([[[0.1, 0.1], [0.2, 0.1], [0.2, 0.2], [0.1, 0.2]]])
    circle = [
        Link(best, other, "edited", "", np.diag([2.0, 2, 1]), corners) for best, other in ((1, 2), (2, 3), (3, 1))
    ]
    first, turned = groups._without_implied(groups._without_circles(circle))
    assert (first[:2], turned[:2], turned.boxes.tolist()) == ((1, 2), (1, 3), (2 * corners).tolist())


def test_one_outline_or_logo_joins_nothing(collection):
    oval, logo = Image.new("L", (320, 240)), painting(99, (150, 110))
    ImageDraw.Draw(oval).ellipse((85, 35, 235, 205), 255)
    for seed in range(8):
        cut_out, busy = painting(seed), painting(20 + seed, (640, 480))
        cut_out.putalpha(oval.filter(ImageFilter.GaussianBlur(1)))
        busy.paste(logo, (470, 350))
        collection.save(f"oval{seed}.png", cut_out)
        collection.save(f"busy{seed}.jpg", busy)
    assert collection.groups() == []


@pytest.mark.parametrize(("shift", "is_dated"), [(9, False), (0, True)])
def test_separate_exposures_are_no_copies(collection, cup, shift, is_dated):
    noise, (y, x) = RANDOM(0), np.mgrid[:400, :600]
    subject = np.exp(-((((x - 300) / 70) ** 2 + ((y - 200) / 90) ** 2) ** 2))
    for shot in range(2):
        moved, exif = np.asarray(cup)[y, np.rint(x + shot * shift * subject).astype(int)], Image.Exif()
        if is_dated:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"2020:01:01 10:00:0{shot}"
        pixels = (moved + noise.normal(0, 3, moved.shape)).clip(0, 255).astype(np.uint8)
        collection.save(f"{shot}.jpg", Image.fromarray(pixels), age=-shot, exif=exif)
    assert collection.groups(similar=True) == [["0.jpg", f"1.jpg {'reshot' if is_dated else 'edited'}"]]


def test_another_photo_of_the_same_thing_is_no_copy(collection, cup):
    left, right = (Image.open(resources.files("skimage") / f"data/motorcycle_{side}.png") for side in ("left", "right"))
    collection.save("left.jpg", left)
    collection.save("zoomed in.jpg", right.crop((60, 60, 600, 440)).resize(right.size))
    collection.save("cup.jpg", cup)
    tilt = (0.9, 0.02, 20, 0, 0.9, 15, 8e-5, 5e-5)
    collection.save("tilted.jpg", cup.transform(cup.size, Image.Transform.PERSPECTIVE, tilt, BICUBIC))
    for shift in (0, 12):
        collection.save(f"panned{shift}.jpg", painting(1, (700, 500)).crop((shift, 0, 640 + shift, 480)))
    assert collection.groups() == []


@pytest.mark.parametrize("suffix", ["gif", "tif"])
def test_a_shared_first_frame_is_not_enough(collection, suffix):
    first = painting(0).quantize(64).convert("RGB")
    for name, later in (("a", [1, 2]), ("b", [1, 3]), ("c", [1])):
        collection.save(
            f"{name}.{suffix}", first, save_all=True, append_images=list(map(painting, later)), quality=None
        )
    collection.save("still.png", first)
    assert collection.groups() == []
    assert {entry.split()[1] for group in collection.groups(similar=True) for entry in group[1:]} == {"frames"}


def test_transparency_counts(collection):
    logo = Image.new("RGBA", (320, 240), (255, 255, 255, 0))
    logo.paste(painting(1, (240, 160)), (40, 40))
    collection.save("clear.png", logo)
    collection.save("small.png", logo.reduce(2))
    collection.save("on white.png", Image.alpha_composite(Image.new("RGBA", logo.size, "white"), logo))
    assert collection.groups() == [["clear.png", "small.png whole"]]


def test_the_frames_of_a_wipe_do_not_chain(collection, cup, cat):
    for step in range(17):
        frame = cup.copy()
        frame.paste(cat.resize(cup.size).crop((0, 0, round(step * 600 / 16), 400)))
        collection.save(f"{step}.jpg", frame)
    assert collection.groups() == []


def test_in_a_slow_fade_each_copy_is_confirmed_against_its_best(collection, cup):
    for step in range(16):
        collection.save(f"{step}.png", cup.point(lambda level, step=step: min(255, level + step)))
    groups = [[int(entry.split(".")[0]) for entry in group] for group in collection.groups()]
    assert groups
    assert max(abs(step - best) for best, *copies in groups for step in copies) == 1


def test_a_crop_of_two_pictures_does_not_join_them(collection):
    wide = painting(2, (700, 400))
    for name, (left, right) in {"left.jpg": (0, 500), "right.jpg": (200, 700), "middle.jpg": (220, 480)}.items():
        collection.save(name, wide.crop((left, 0, right, 400)))
    (group,) = collection.groups()
    assert group[1:] == ["middle.jpg part"]


@pytest.mark.parametrize("zoom", [1, 0.6])
def test_a_photo_is_not_a_part_of_a_collage_that_holds_it(collection, cup, zoom):
    collage = painting(5, (1000, 700))
    collage.paste(ImageOps.scale(collection.save("photo.jpg", cup), zoom, LANCZOS), (120, 90))
    collection.save("collage.png", collage)
    assert collection.groups() == []
    assert collection.groups(similar=True) == [["photo.jpg", "collage.png collage"]]


@pytest.mark.parametrize("sign", ["sharper", "older", "camera"])
def test_a_part_that_may_be_the_source_is_not_safe(collection, cup, sign):
    exif = Image.Exif()
    if sign == "camera":
        exif[ExifTags.Base.Make] = "A camera"
    collection.save("whole.jpg", cup.reduce(2) if sign == "sharper" else cup)
    collection.save("part.jpg", cup.crop((100, 40, 500, 360)), age=9 * (sign == "older"), exif=exif)
    assert collection.groups(similar=True) == [["whole.jpg", "part.jpg source"]]


def test_a_margin_with_a_note_is_not_padding(collection, cup):
    framed = ImageOps.expand(collection.save("photo.jpg", cup, age=9), 60, "white")
    collection.save("noted.jpg", written(framed, "Rome, 1987", (70, 480), 12, "grey"))
    assert collection.groups() == []


def test_pictures_of_a_pixel_or_two_are_compared_like_any(collection):
    for number, size in enumerate([(1, 1), (1, 4), (4, 1), (2, 2), (3000, 18)]):
        collection.save(f"{number}.png", Image.new("L", size, 9 * number))
    assert collection.groups() == []
