"""Where a report may be written. It replaces an earlier one of its kind, and never anything else of the user's."""

import contextlib
import csv
import hashlib
import io
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image, PngImagePlugin

from cbir.core.errors import UsageError

_SEAL = "cbir"
_PAGE_HEAD = re.compile(rb"<!doctype html>.{,400}<title>[^<]* \xc2\xb7 cbir</title>\s*<style>", re.DOTALL)
_NOT_TEXT = re.compile(r"[\t\r]|\s*[=+@-]|[\d.,:/ -]+(e[+-]?\d+|%)?$", re.IGNORECASE)
_PAGE_SEAL = re.compile(rb"<!-- cbir ([0-9a-f]{16}) -->\n")


def check_file(path: Path, kind: str, is_replaceable: Callable[[Path], bool]) -> None:
    """Call it before a long job."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # for any other failure, such as a closed folder, the tests below would just say no
    if path.is_dir():
        raise UsageError(f"{path} is a folder: name a file for the {kind}")
    if not path.parent.is_dir():
        raise UsageError(f"there is no folder {path.parent}: make it, or write the {kind} elsewhere")
    if path.is_file() and path.stat().st_size and not is_replaceable(path):
        raise UsageError(f"{path} is a file of yours, which is never replaced: give the {kind} another name")


def check_page(path: Path) -> None:
    check_file(path, "page", _is_own_page)


def write_html(path: Path, page: str) -> None:
    """It carries a checksum, by which an unedited one is known later."""
    check_page(path)
    content = page.encode(errors="backslashreplace")  # a file name may hold any byte
    first_line, rest = content.split(b"\n", 1)
    _replace(path, b"%s\n<!-- cbir %s -->\n%s" % (first_line, _digest(content).encode(), rest))


def check_table(path: Path, columns: Collection[str]) -> None:
    """`columns` are all that such a table can have. A CSV file has no room for a checksum."""
    check_file(path, "table", partial(_is_own_table, columns))


def write_table(path: Path, columns: Collection[str], rows: Sequence[Mapping[str, Any]]) -> None:
    check_table(path, columns)
    table = [[name for name in columns if not rows or name in rows[0]]]
    table += [[_cell(row[name]) for name in table[0]] for row in rows]
    _replace(path, _csv(table))


def check_png(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise UsageError(f"{path} is not named as a PNG: give a name that ends in .png")
    check_file(path, "picture", _is_sealed)


def write_png(path: Path, png: bytes) -> None:
    """It carries a checksum of its pixels, by which an unedited one is known later."""
    check_png(path)
    picture, notes = Image.open(io.BytesIO(png)).convert("RGB"), PngImagePlugin.PngInfo()
    notes.add_text(_SEAL, _digest(picture.tobytes()))
    picture.save(sealed := io.BytesIO(), "PNG", pnginfo=notes, compress_level=3)
    _replace(path, sealed.getvalue())


def _replace(path: Path, content: bytes) -> None:
    """A write that fails half-way would leave a file that the next run takes for the user's."""
    try:
        path.write_bytes(content)
    except OSError:
        with contextlib.suppress(OSError):
            os.truncate(path, 0)
        raise


def _is_sealed(path: Path) -> bool:
    try:
        with PngImagePlugin.PngImageFile(path) as picture:
            return _SEAL in picture.info and picture.info[_SEAL] == _digest(picture.tobytes())
    except OSError, SyntaxError, ValueError:
        return False


def _is_own_page(path: Path) -> bool:
    with path.open("rb") as stream:
        head = stream.read(4096)
        if not _PAGE_HEAD.match(head):
            return False
        seal = _PAGE_SEAL.search(head)  # the first release's pages have none
        return seal is None or seal[1].decode() == _digest(head.replace(seal[0], b"", 1) + stream.read())


def _is_own_table(columns: Collection[str], path: Path) -> bool:
    """Only cbir's own columns, a cell in each, and the very bytes that it writes for those."""
    with path.open("rb") as stream:
        header = stream.readline(4096).decode(errors="replace").rstrip().split(",")
    if header != [name for name in columns if name in header] or len(header) < len(columns) / 2:
        return False
    content = path.read_bytes()
    try:
        table = list(csv.reader(io.StringIO(content.decode(errors="replace"), newline="")))
    except csv.Error:
        return False
    return all(len(row) == len(header) and row[0] for row in table) and _csv(table) == content


def _cell(value: Any) -> Any:
    """A spreadsheet would run text that starts as a formula does, and turn a key such as 007 into a number."""
    return f"'{value}" if isinstance(value, str) and _NOT_TEXT.match(value) else value


def _csv(table: Sequence[Sequence[Any]]) -> bytes:
    csv.writer(text := io.StringIO()).writerows(table)
    return text.getvalue().encode(errors="backslashreplace")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
