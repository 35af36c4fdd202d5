"""Valid files in unusual forms all give the same upright scene."""

import io
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFilter, PngImagePlugin

from cbir.core.errors import PictureError
from cbir.media.images import load_picture
from cbir.media.sources import open_frames
from tests.support import painting, run_script

SCENE = painting(3, (160, 120)).filter(ImageFilter.GaussianBlur(1))
RGB, GREY = np.asarray(SCENE), np.asarray(SCENE.convert("L"))
DEEP = RGB.astype("u2") * 257
BAD_EXIF = b"Exif\0\0" + bytes(20)
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'


def saved(kind, image=SCENE, **options):
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def tiff(values, **options):
    tifffile.imwrite(stream := io.BytesIO(), values, **options)
    return stream.getvalue()


def thumbnail_first(values):
    with tifffile.TiffWriter(stream := io.BytesIO()) as writer:
        writer.write(values[::5, ::5], subfiletype=1)
        writer.write(values)
    return stream.getvalue()


def long_history(**options):
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", "<rdf:li>xmp.did:0123456789abcdef</rdf:li>" * 30_000, zip=True)
    notes.add_text("Comment", "x" * 2_000_000, zip=True)
    return saved("PNG", pnginfo=notes, **options)


def turned(values, by):
    tag = (700, 1, len(XMP), XMP, True) if by == "xmp" else (274, 3, 1, 6, True)
    return tiff(np.rot90(values), extratags=[tag])


def linear_profile():
    """sRGB's primaries, with no gamma."""
    primaries = [0.64, 0.33, 1.0, 0.30, 0.60, 1.0, 0.15, 0.06, 1.0]
    return imagecodecs.cms_profile("rgb", whitepoint=[0.3127, 0.329, 1.0], primaries=primaries, gamma=1.0)


def in_linear_light(white):
    srgb = RGB / 255
    return np.rint(white * np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4))


IN_COLOUR = {
    "12 bits": lambda: tiff(RGB.astype("u2") * 16),
    "14 bits": lambda: tiff(RGB.astype("u2") * 64),
    "16 bits, LZW": lambda: tiff(DEEP, compression="lzw", predictor=True),
    "16 bits, planar": lambda: tiff(DEEP.transpose(2, 0, 1), photometric="rgb", planarconfig="separate"),
    "8 bits, planar": lambda: tiff(RGB.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", tile=(32, 32)),
    "16 bits, alpha": lambda: tiff(np.dstack([DEEP // 16, np.full_like(DEEP[..., 0], 65535)]), photometric="rgb"),
    "16 bits, CMYK": lambda: tiff(np.dstack([65535 - DEEP, 0 * DEEP[..., 0]]), photometric="separated"),
    "floats": lambda: tiff(RGB.astype("f4") / 255, photometric="rgb"),
    "half floats": lambda: tiff((RGB / 255).astype("f2"), photometric="rgb"),
    "big-endian BigTIFF": lambda: tiff(RGB, byteorder=">", bigtiff=True),
    "thumbnail first": lambda: thumbnail_first(RGB),
    "16 bits, thumbnail first": lambda: thumbnail_first(DEEP),
    "turned by XMP": lambda: turned(RGB, "xmp"),
    "16 bits, turned by XMP": lambda: turned(DEEP, "xmp"),
    "16 bits, turned by a tag": lambda: turned(DEEP, "tag"),
    "10-bit PNG": lambda: cv2.imencode(".png", RGB[..., ::-1].astype("u2") * 4)[1].tobytes(),
    "10-bit PPM": lambda: cv2.imencode(".ppm", RGB[..., ::-1].astype("u2") * 4)[1].tobytes(),
    "PNG, bad EXIF": lambda: saved("PNG", exif=BAD_EXIF),
    "WebP, bad EXIF": lambda: saved("WEBP", exif=bytes(20), lossless=True),
    "JPEG, bad EXIF": lambda: saved("JPEG", dpi=(72, 72), exif=BAD_EXIF, quality=98, subsampling=0),
    "long edit history": long_history,
    "no end marker": lambda: saved("JPEG", quality=98, subsampling=0)[:-2],
    "progressive, no end marker": lambda: saved("JPEG", quality=98, subsampling=0, progressive=True)[:-2],
    "JPEG XL": lambda: imagecodecs.jpegxl_encode(RGB, lossless=True),
    "16-bit JPEG XL": lambda: imagecodecs.jpegxl_encode(DEEP, lossless=True),
    "profile": lambda: saved("PNG", Image.fromarray(in_linear_light(255).astype("u1")), icc_profile=linear_profile()),
    "16 bits, profile": lambda: tiff(in_linear_light(65535).astype("u2"), iccprofile=linear_profile()),
    "damaged profile": lambda: saved("PNG", icc_profile=b"not a profile"),
}
IN_GREY = {
    "white is zero": lambda: tiff(65535 - GREY.astype("u2") * 257, photometric="miniswhite"),
    "big-endian floats": lambda: tiff(GREY.astype("f4") / 255, byteorder=">", compression="zlib"),
    "32 bits": lambda: tiff(GREY.astype("u4") * 257),
    "a colour profile on grey": lambda: saved("PNG", SCENE.convert("L"), icc_profile=linear_profile()),
}


@pytest.mark.parametrize("form", IN_COLOUR | IN_GREY)
def test_it_shows_the_scene(form):
    picture = load_picture((IN_COLOUR | IN_GREY)[form]())
    assert picture.size == SCENE.size
    assert np.abs(picture.pixels.astype(int) - (RGB if form in IN_COLOUR else GREY[..., None])).mean() < 4


def test_a_large_jpeg_without_its_end_marker_is_read_at_a_reduced_size():
    whole = saved("JPEG", SCENE.resize((2570, 1930)))
    assert np.array_equal(load_picture(whole[:-2]).pixels, load_picture(whole).pixels)


@pytest.mark.parametrize("form", ["no end marker", "16 bits, LZW", "10-bit PNG", "JPEG XL"])
def test_a_file_that_lacks_pixels_is_still_refused(form):
    data = IN_COLOUR[form]()
    with pytest.raises(PictureError):
        load_picture(data[: len(data) * 9 // 10])


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 16}, {"tile": (32, 32)}, {"planarconfig": "separate"}])
@pytest.mark.parametrize("compression", [None, "lzw", "packbits", "zlib"])
@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_a_truncated_tiff_is_refused_however_it_is_stored(kind, compression, layout):
    values = np.random.default_rng(0).integers(0, 256, (3, 64, 64) if "planarconfig" in layout else (64, 64, 3), kind)
    data = tiff(values, photometric="rgb", compression=compression, **layout)
    assert load_picture(data).size == (64, 64)
    with pytest.raises(PictureError):
        load_picture(data[: len(data) * 9 // 10])


def test_an_avif_crop_is_applied():
    # The crop takes the place of a colour profile of the same length, so that no offset in the file moves.
    data = saved("AVIF", icc_profile=bytes(28), quality=95, subsampling="4:4:4", speed=10)
    crop = b"clap" + struct.pack(">8i", 100, 1, 60, 1, -20, 2, 10, 1)
    edited = bytearray(data.replace(b"colrprof" + bytes(28), crop))
    count_at = edited.index(b"ipma") + 14
    for position in range(count_at + 1, count_at + 1 + edited[count_at]):
        edited[position] |= 0x80  # a crop has to be marked as essential
    picture = load_picture(bytes(edited))
    assert picture.size == (100, 60)
    assert np.abs(picture.pixels.astype(int) - RGB[40:100, 20:120]).mean() < 4


@pytest.mark.parametrize("kind", ["GIF", "PNG", "TIFF", "WEBP", "AVIF", "MPO", "JPEG XL"])
def test_every_frame_can_be_read(kind):
    first, *rest = frames = [Image.new("RGB", (32, 24), (level,) * 3) for level in (20, 120, 220)]
    if kind == "JPEG XL":
        data = imagecodecs.jpegxl_encode(np.array(frames))
    else:
        data = saved(kind, first, save_all=True, append_images=rest)
    with open_frames(data) as opened:
        assert [np.mean(frame.convert("RGB")) for frame in opened] == pytest.approx([20, 120, 220], abs=3)


_HOST = """
import io, warnings, cv2, tifffile
from PIL import Image
Image.MAX_IMAGE_PIXELS = 100
from cbir.media.images import load_picture
for kind in ("JPEG", "PNG", "TIFF"):
    Image.new("RGB", (64, 48)).save(stream := io.BytesIO(), kind)
    assert load_picture(stream.getvalue(), box=(0, 0, 40, 40)).size == (64, 48)
print(Image.MAX_IMAGE_PIXELS, [kind for _, _, kind, _, _ in warnings.filters if "Bomb" in kind.__name__])
"""


def test_the_hosts_pillow_is_left_as_it_is():
    assert run_script(_HOST).split() == ["100", "[]"]
