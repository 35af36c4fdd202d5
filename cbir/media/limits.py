"""The largest picture that is decoded. Pillow's own limit belongs to the host program, and is left alone."""

from cbir.core.errors import UnreadableError

MAX_PIXELS = 260_000_000
"""Above the 200-megapixel photos of phones."""

MAX_PARTS = 50_000
"""Of one file: about 14 hours of busy video."""

TOO_LARGE = f"more than the limit of {MAX_PIXELS // 1_000_000} megapixels; scale it down first"


def require_within_limit(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(f"{width} × {height} pixels is {TOO_LARGE}")


def require_few_enough(parts: int) -> None:
    if parts > MAX_PARTS:
        raise UnreadableError(f"it has more than the limit of {MAX_PARTS:,} pages, frames and tiles; split it first")
