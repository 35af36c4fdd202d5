"""Documents, videos and camera files for the tests and the benchmarks."""

import struct
from fractions import Fraction

import av
import numpy as np
from PIL import Image, TiffImagePlugin


def save_video(path, frames, rate=10, codec="mpeg4", rotation=0, times=None, encoding=None, **options):
    """`frames` are PIL images or arrays. `times` are in seconds, where the rate is not constant."""
    with av.open(str(path), "w", **options) as container:
        track = container.add_stream(codec, rate=rate, options=encoding)
        encoder = track.codec_context
        encoder.bit_rate, encoder.time_base = 3_000_000, Fraction(1, rate)
        for number, pixels in enumerate(map(np.asarray, frames)):
            if not number:
                encoder.height, encoder.width = pixels.shape[:2]
                if rotation:
                    track.set_display_rotation(rotation)
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts = round(times[number] * rate) if times else number
            container.mux(track.encode(frame))
        container.mux(track.encode())
    return path


def save_pages(path, pages, **options):
    """As a TIFF, a PDF or an animation, by the path's suffix."""
    pages[0].save(path, save_all=True, append_images=pages[1:], **options)
    return path


def save_dng(path, scene, preview):
    """The least that LibRaw takes for a camera's file: a colour mosaic, then a preview."""
    mosaic = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, kind, value in ((50706, 1, b"\1\4\0\0"), (33421, 3, (2, 2)), (33422, 1, b"\0\1\1\2"), (262, 3, 32803)):
        mosaic.tagtype[tag], mosaic[tag] = kind, value
    preview = preview.copy()
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    sensor = Image.fromarray(np.asarray(scene.convert("L").resize((640, 480))).astype(np.uint16) * 200)
    sensor.save(path, "TIFF", tiffinfo=mosaic, save_all=True, append_images=[preview])
    content = path.read_bytes()  # Pillow insists that a 16-bit page is grey
    path.write_bytes(content.replace(struct.pack("<HHIH", 262, 3, 1, 1), struct.pack("<HHIH", 262, 3, 1, 32803), 1))
    return path
