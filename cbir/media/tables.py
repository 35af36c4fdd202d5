"""The one CSV reader. It takes files as spreadsheets save them, and names the line of whatever it refuses."""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from cbir.core.errors import CbirError
from cbir.media.paths import real_paths

MAX_BYTES = 200_000_000

_DELIMITERS = ",;\t|"
_ROWS_ABOVE_HEADER = 50
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Row:
    table: str
    """The CSV file's path."""
    line: int
    cells: Mapping[str, str]
    delimiter: str

    def __getitem__(self, column: str) -> str:
        """The cell's text, stripped; "" if the row or the table lacks it."""
        return self.cells.get(column, "")

    def error(self, problem: str) -> CbirError:
        return CbirError(f"{self.table}, line {self.line}: {problem}")

    def file(self) -> str:
        """The real path of the file in the `path` column, which is relative to the table's folder."""
        written = self["path"]
        spellings = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
        places = [
            os.path.join(os.path.dirname(self.table), os.path.expanduser(spelling))
            for spelling in (*spellings, *(spelling.replace("\\", "/") for spelling in spellings))
        ]
        if found := next(filter(os.path.isfile, places), None):
            return real_paths([str(found)])[0]
        if re.search("[\udc80-\udcff]", written):
            raise self.error(f"the path {written} is not UTF-8, and names no file: save the table as CSV UTF-8")
        raise self.error(f"no file at {places[len(spellings)]}: a path is absolute, or starts in the table's folder")

    def number(self, column: str) -> float:
        """The cell as a number, written with a decimal point or a decimal comma."""
        text = re.sub(r"(?<=\d)[\s'](?=\d{3}\b)", "", unicodedata.normalize("NFKC", self[column]))
        # Semicolons come from places where a point groups the thousands.
        separators = ",." if self.delimiter == ";" else ","
        if re.fullmatch(rf"[1-9]\d?[{separators}]\d{{3}}", text):
            raise self.error(f"{column} is {text}, which may be thousands or decimals: write it as a whole number")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"{column} is {self[column]!r}: give a number")
        return value


def read_table(path: str | os.PathLike[str], required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows under the header, which is the first row that names every required column.

    Columns are matched without regard to case, spaces or punctuation. Every row fills the required ones.
    """
    path = os.path.abspath(os.path.expanduser(path))
    text = _read_text(path)
    delimiter, header_line, header = _find_header(path, text, required)
    for column in (*required, *optional):
        if header.count(_key(column)) > 1:
            raise CbirError(f"{path} has two columns named {column}: remove or rename one")
    places = {column: header.index(_key(column)) for column in (*required, *optional) if _key(column) in header}

    rows = []
    for line, cells in _records(text, delimiter):
        if line <= header_line or not any(cells) or (cells[0].startswith("#") and not any(cells[1:])):
            continue
        row = Row(path, line, {name: cells[at] for name, at in places.items() if at < len(cells)}, delimiter)
        if all(_key(row[column]) == _key(column) for column in required):  # tables joined end to end
            continue
        if any(cells[len(header) :]):
            raise row.error(f"more cells than the header has: put quotes round any text that holds {delimiter!r}")
        if any("\n" in cell and delimiter in cell for cell in cells):
            raise row.error("a quote opens here and swallows the next rows: close it, or remove it")
        if empty := [column for column in required if not row[column]]:
            raise row.error(f"{empty[0]} is empty: fill it in, or remove the row")
        rows.append(row)
    if not rows:
        raise CbirError(f"{path} has no rows under its header: add some")
    return rows


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise CbirError(f"cannot read {path} ({str(error.strerror).lower()}): check the path") from error
    if len(data) > MAX_BYTES:
        raise CbirError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB for a table: check the path")
    if data.startswith(_WORKBOOKS):
        raise CbirError(f"{path} is a workbook or an archive: save the sheet as CSV UTF-8")
    try:
        # Other bytes are kept as the file system keeps them, so they still match a file of that name.
        return data.decode(json.detect_encoding(data), "surrogateescape")
    except UnicodeDecodeError:
        raise CbirError(f"{path} is not text, or is cut short: save it as CSV UTF-8") from None


def _find_header(path: str, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    """The delimiter under which the header shows, its line, and its columns' keys."""
    missing = list(required)
    for delimiter in _DELIMITERS:
        for line, cells in islice(_records(text, delimiter), _ROWS_ABOVE_HEADER):
            keys = list(map(_key, cells))
            missing = min(missing, [column for column in required if _key(column) not in keys], key=len)
            if not missing:
                return delimiter, line, keys
    raise CbirError(f"{path} has no column named {missing[0]}: start it with the header {','.join(required)}")


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each record's first line and its stripped cells."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    for cells in reader:
        yield line, [cell.strip().strip("\ufeff\u200b\x1a") for cell in cells]
        line = reader.line_num + 1


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()
