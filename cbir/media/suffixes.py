"""What a file's name claims. Its content decides how it is read."""

import os

RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .kdc .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srw".split()
)
PICTURE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .jxl .mpo .pbm .pgm .png .ppm .psd .tif .tiff "
    ".webp".split()
)


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
