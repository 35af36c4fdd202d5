"""The largest picture that is decoded. Pillow's own limit belongs to the host program, and is left alone."""

MAX_PIXELS = 260_000_000
"""Above the 200-megapixel photos of phones."""

TOO_LARGE = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels; scale it down first"


def require_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(f"{width} × {height} pixels is {TOO_LARGE}")
