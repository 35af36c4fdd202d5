"""Sizes in bytes, and counts, as people write them."""

import re

from cbir.core.errors import UsageError

_PREFIXES = "kmgt"


def parse_size(size: str | float) -> int:
    """50MB, 50 mb, 1.5GiB, 1,5 GB or a bare number of bytes. MB is 10⁶ bytes and MiB 2²⁰."""
    text = re.sub(r"[\s_]", "", str(size)).lower()
    if re.match(r"[1-9]\d{0,2},\d{3}[kmgt]", text):
        raise UsageError(f"the size {size!r} is ambiguous: write it without the comma, as in 1500MB or 1.5MB")
    text = text.replace(",", "" if re.match(r"[1-9]\d{0,2}(,\d{3})+(?!\d)", text) else ".")
    parts = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d\d?)?)(?:([kmgt])(i)?)?(?:b|bytes?)?", text)
    if not parts or float(parts[1]) <= 0:
        raise UsageError(f"{size!r} is not a size: write it like 50MB or 1.5GiB")
    power = _PREFIXES.index(parts[2]) + 1 if parts[2] else 0
    return round(float(parts[1]) * (1024 if parts[3] else 1000) ** power)


def format_size(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.2f} TB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
