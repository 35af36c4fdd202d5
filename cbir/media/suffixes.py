"""What a file's name claims. Its content decides how it is read."""

import os

RAW_SUFFIXES = frozenset(
    ".3fr .arw .cr2 .cr3 .crw .dng .erf .iiq .kdc .mrw .nef .nrw .orf .pef .raf .rw2 .rwl .sr2 .srw".split()
)
PICTURE_SUFFIXES = RAW_SUFFIXES | frozenset(
    ".avif .bmp .gif .heic .heif .hif .jfif .jp2 .jpe .jpeg .jpg .jxl .mpo .pbm .pgm .png .ppm .psd .tif .tiff "
    ".webp".split()
)
ANIMATION_SUFFIXES = frozenset(".apng .avif .avifs .gif .png .webp".split())
PDF_SUFFIXES = frozenset({".pdf"})
VIDEO_SUFFIXES = frozenset(
    ".3g2 .3gp .asf .avi .dv .flv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .mxf .ogv .ts .vob .webm .wmv".split()
)
OPTIONAL_SUFFIXES = PDF_SUFFIXES | VIDEO_SUFFIXES
"""Such a file is known by its name, and a folder's are read only by an index that has asked for them."""


def suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
