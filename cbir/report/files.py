"""Where a report may be written. It replaces an earlier one of its kind, and never anything else of the user's."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path

from PIL import Image, PngImagePlugin

from cbir.core.errors import UsageError

_SEAL = "cbir"


def check_file(path: Path, kind: str, is_replaceable: Callable[[Path], bool]) -> None:
    """Call it before a long job."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file for the {kind}")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}: make it, or write the {kind} elsewhere")
    if path.is_file() and path.stat().st_size and not is_replaceable(path):
        raise UsageError(f"{path} is a file of yours, which is never replaced: give the {kind} another name")


def starts_with(*openings: bytes) -> Callable[[Path], bool]:
    def check(path: Path) -> bool:
        with path.open("rb") as stream:
            return stream.read(256).lstrip().lower().startswith(openings)

    return check


def check_png(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UsageError(f"{path} is not named as a PNG: give a name that ends in .png")
    check_file(path, "picture", _is_sealed)


def write_png(path: Path, png: bytes) -> None:
    """It carries a checksum of its pixels, by which an unedited one is known later."""
    check_png(path)
    picture, notes = Image.open(io.BytesIO(png)).convert("RGB"), PngImagePlugin.PngInfo()
    notes.add_text(_SEAL, _checksum(picture))
    picture.save(path, "PNG", pnginfo=notes, compress_level=3)


def _is_sealed(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return _SEAL in picture.info and picture.info[_SEAL] == _checksum(picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def _checksum(picture: Image.Image) -> str:
    return hashlib.sha256(picture.tobytes()).hexdigest()[:16]
