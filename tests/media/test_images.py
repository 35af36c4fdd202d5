import io
import os
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image, ImageOps

import cbir
from cbir.core.errors import NotAPictureError, PictureError, PictureUnavailableError, UsageError
from cbir.media.images import load_picture
from tests.support import DATA, needs_shared_data, painting
from tests.support.copies import jpeg
from tests.support.recordings import save_dng

SCENE = painting(3, (160, 120))


def encoded(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def gap(source, expected):
    return np.abs(load_picture(source).pixels.astype(int) - np.asarray(expected.convert("RGB"))).mean()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright(kind, orientation):
    pillow_heif.register_heif_opener()
    tagged, exif = SCENE.copy(), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    tagged.info["exif"] = exif.tobytes()
    upright, data = ImageOps.exif_transpose(tagged), encoded(SCENE, kind, exif=exif.tobytes(), speed=10)
    assert load_picture(data).size == upright.size
    assert gap(data, upright) < 20


@pytest.mark.parametrize(
    ("mode", "kind"), [("CMYK", "JPEG"), ("P", "GIF"), ("L", "PNG"), ("RGB", "BMP"), ("1", "TIFF")]
)
def test_colour_modes(mode, kind):
    image = SCENE.convert(mode)
    assert gap(encoded(image, kind), image) < 8


@pytest.mark.parametrize(("white", "dtype", "kind"), [(65535, "u2", "PNG"), (4095, "u2", "TIFF"), (1, "f4", "TIFF")])
def test_deep_pictures_are_scaled_not_clipped(white, dtype, kind):
    grey = SCENE.convert("L")
    deep = (np.asarray(grey) / 255 * white).astype(dtype)
    assert gap(encoded(Image.fromarray(deep), kind), grey) < 1
    assert gap(deep, grey) < 1


@pytest.mark.parametrize(("ink", "background"), [(0, 255), (255, 0)])
def test_a_logo_on_a_clear_background_stays_visible(ink, background):
    logo = Image.new("RGBA", (40, 40), (ink, ink, ink, 0))
    logo.paste((ink, ink, ink, 255), (10, 10, 30, 30))
    logo.paste((255, 0, 0, 255), (34, 34, 38, 38))
    pixels = load_picture(encoded(logo, "PNG")).pixels
    assert (pixels[20, 20, 0], pixels[0, 0, 0]) == (ink, background)


def test_floats_may_overshoot():
    assert gap(np.asarray(SCENE) / 250, SCENE) < 4


def test_an_animation_gives_its_first_frame():
    assert gap(encoded(SCENE, "GIF", save_all=True, append_images=[painting(4, SCENE.size)]), SCENE) < 8


def test_content_decides_the_format(tmp_path):
    for name in ("really-jpeg.HEIC", "really-jpeg.CR2", "no-extension"):
        (tmp_path / name).write_bytes(jpeg(SCENE, 95))
        assert gap(tmp_path / name, SCENE) < 15


@pytest.mark.parametrize(
    ("size", "decoded"),
    [((1, 1), (1, 1)), ((4000, 3000), (640, 480)), ((12000, 1000), (1920, 160)), ((1, 9000), (1, 1920))],
)
def test_sizes(size, decoded):
    picture = load_picture(jpeg(Image.new("RGB", size), 50))
    assert (picture.size, picture.pixels.shape) == (size, (decoded[1], decoded[0], 3))


def test_a_200_megapixel_photo_is_read():
    assert load_picture(encoded(Image.new("L", (16320, 12240)), "JPEG")).size == (16320, 12240)


@pytest.mark.parametrize("side", [17_000, 100_000])
def test_a_picture_past_the_limit_is_refused_by_its_header(side):
    data = bytearray(encoded(SCENE, "PNG"))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    with pytest.raises(PictureError, match="limit of 260 megapixels"):
        load_picture(bytes(data))


def test_a_box_is_in_upright_pixels_of_the_original():
    large, exif = SCENE.resize((3200, 2400)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    data = encoded(large.transpose(Image.Transpose.ROTATE_90), "JPEG", exif=exif)
    part = load_picture(data, box=(1600, 400, 2880, 1200)).pixels
    assert np.abs(part.astype(int) - large.crop((1600, 400, 2880, 1200)).reduce(2)).mean() < 5


def test_a_pipe_is_read():
    reading, writing = os.pipe()
    os.write(writing, jpeg(SCENE, 50))
    os.close(writing)
    assert load_picture(f"/dev/fd/{reading}").size == SCENE.size
    os.close(reading)


def test_the_callers_image_is_left_as_it_is():
    image = Image.open(io.BytesIO(jpeg(SCENE.resize((2560, 1920)), 50)))
    load_picture(image)
    assert image.size == (2560, 1920)


def test_camera_raw_goes_by_its_preview(tmp_path):
    preview = painting(4, (640, 480))
    assert gap(save_dng(tmp_path / "shot.DNG", SCENE, preview), preview) < 1
    assert gap((tmp_path / "shot.DNG").read_bytes(), preview) < 1


def test_camera_raw_with_a_tiny_preview_is_developed(tmp_path):
    picture = load_picture(save_dng(tmp_path / "shot.dng", SCENE, painting(4, (160, 120))))
    sensed = np.asarray(SCENE.convert("L").resize((640, 480)))
    assert picture.size == (640, 480)
    assert np.corrcoef(picture.pixels[:, :, 1].ravel(), sensed.ravel())[0, 1] > 0.9


def test_a_heic_thumbnail_serves_only_where_it_is_large_enough():
    pillow_heif.register_heif_opener()
    large = SCENE.resize((800, 600))
    data = encoded(large, "HEIF", thumbnails=[200])
    small = load_picture(data, size=160)
    assert (small.size, small.pixels.shape) == ((800, 600), (120, 160, 3))
    assert gap(data, large.resize((640, 480))) < 5


def test_camera_raw_without_its_extra_names_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(PictureUnavailableError, match=r'pip install ".\[raw\]"'):
        load_picture(save_dng(tmp_path / "shot.dng", SCENE, SCENE))


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (b"", NotAPictureError, "empty"),
        (b"<html>404</html>", NotAPictureError, "not a picture"),
        (jpeg(SCENE, 90)[:2000], PictureError, "truncated"),
        ("no/such/file.jpg", PictureUnavailableError, "no such file"),
        (".", PictureUnavailableError, "folder"),
        (np.zeros((3, 50, 50)), UsageError, "shape"),
    ],
    ids=["empty", "text", "truncated", "missing", "folder", "channels first"],
)
def test_failures_name_their_cause(source, error, words):
    with pytest.raises(error, match=words):
        load_picture(source)


@needs_shared_data
def test_every_shared_format_is_found_by_an_upright_jpeg_of_itself(tmp_path):
    pillow_heif.register_heif_opener()
    files = [f for name in ("formats", "camera") for f in (DATA / name).rglob("*.*")]
    index = cbir.Index.create(tmp_path)
    report = index.add(DATA / "formats", DATA / "camera")
    assert (report.added, report.skipped) == (len(files), [])

    def as_seen(path):
        image = ImageOps.exif_transpose(Image.open(path))
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) / np.max(image) * 255).astype(np.uint8))
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")

    def layout(path):
        return np.asarray(as_seen(path).convert("L").resize((12, 12), Image.Resampling.BOX), float)

    for file in files:
        results = index.query(jpeg(as_seen(file), 90), top=len(files))
        position = [result.path for result in results].index(str(file))
        # Many files show the same picture in another format. Only such twins may come before it.
        for before in results[:position]:
            assert np.corrcoef(layout(file).ravel(), layout(before.path).ravel())[0, 1] > 0.75, (file, before.path)


@pytest.mark.parametrize("size", [(320, 240), (640, 480), (641, 480)])
def test_an_array_gives_what_its_image_gives_and_is_not_shared(size):
    image = painting(1, size)
    array = np.asfortranarray(image)
    ours, theirs = load_picture(array), load_picture(image)
    assert (ours.size, ours.box, ours.pixels.tobytes()) == (theirs.size, theirs.box, theirs.pixels.tobytes())
    assert ours.pixels.flags.c_contiguous
    assert not np.shares_memory(ours.pixels, array)
