"""Documents and videos for the tests and the benchmarks."""

from fractions import Fraction

import av
import numpy as np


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
