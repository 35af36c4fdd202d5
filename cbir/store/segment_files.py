"""A segment's files, and how to tell that they are as they were written."""

import os
import re
import zlib
from pathlib import Path

SEGMENT_FILE = re.compile(r"[0-9a-f]{16}\.(faiss|npy|scan)")

FEWEST_QUANTISED = 4096
"""A segment with so many pictures also has a scan file. A smaller one is quick to read whole."""


def segment_files(stem: Path) -> tuple[Path, Path, Path]:
    """Its postings, its summaries and, if it is large, what every query scans."""
    return stem.with_suffix(".faiss"), stem.with_suffix(".npy"), stem.with_suffix(".scan")


def _written(stem: Path) -> list[Path]:
    *always, scan = segment_files(stem)
    return [*always, scan] if scan.exists() else always


def checksum(stem: Path) -> int:
    value = 0
    for file in _written(stem):
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                value = zlib.crc32(block, value)
    return value


def stamp(stem: Path) -> str:
    """Changes whenever the files are written to, copied or cut short."""
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in map(os.stat, _written(stem)))
