"""A segment's two files, and how to tell that they are as they were written."""

import os
import re
import zlib
from pathlib import Path

SEGMENT_FILE = re.compile(r"[0-9a-f]{16}\.(faiss|npy)")


def segment_files(stem: Path) -> tuple[Path, Path]:
    return stem.with_suffix(".faiss"), stem.with_suffix(".npy")


def checksum(stem: Path) -> int:
    value = 0
    for file in segment_files(stem):
        with file.open("rb") as stream:
            while block := stream.read(1 << 20):
                value = zlib.crc32(block, value)
    return value


def stamp(stem: Path) -> str:
    """Changes whenever the files are written to, copied or cut short."""
    return " ".join(f"{stat.st_size}:{stat.st_mtime_ns}" for stat in map(os.stat, segment_files(stem)))
