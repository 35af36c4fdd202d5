"""Change what an index reads: PDFs, videos and tiles. The scan that follows does the reading."""

import importlib.util
import logging
import math
from dataclasses import replace

from cbir.core.errors import CbirError, missing_extra
from cbir.core.interface import option
from cbir.core.settings import MEDIA_FIELDS, Settings
from cbir.media.suffixes import ANIMATION_SUFFIXES, PDF_SUFFIXES, VIDEO_SUFFIXES, suffix
from cbir.media.tiles import LEAST_TILED_AREA
from cbir.store.edits import Edits
from cbir.store.folder import Store
from cbir.store.schema import READ_AGAIN

_KINDS = {"pdfs": (PDF_SUFFIXES, "pypdfium2", "pdf"), "videos": (VIDEO_SUFFIXES, "av", "video")}


def with_media(settings: Settings, detail: int | None, pdfs: bool | None, videos: bool | None) -> Settings:
    """These settings with whichever was given."""
    given = {"detail": detail, "pdfs": pdfs, "videos": videos}
    wanted = replace(settings, **{field: value for field, value in given.items() if value is not None})  # type: ignore[arg-type]
    for field, (_, package, extra) in _KINDS.items():
        if given[field] and not importlib.util.find_spec(package):
            raise CbirError(missing_extra(extra, option(field)))
    return wanted


def change_media(store: Store, wanted: Settings) -> int:
    """Take on these of the settings. Returns how many files that forgot. It needs the writer's lock."""
    catalogue, stored = store.catalogue, store.catalogue.settings()
    changed = [field for field in MEDIA_FIELDS if getattr(wanted, field) != getattr(stored, field)]
    if not changed:
        return 0
    files, suffixes = catalogue.files(), frozenset().union(*(_KINDS[field][0] for field in changed if field in _KINDS))
    dropped = [entry.path for entry in files if suffix(entry.path) in suffixes]
    passed_over = [path for path in store.files.skips() if suffix(path) in suffixes]
    outdated = {entry.path for entry in files if "videos" in changed and suffix(entry.path) in ANIMATION_SUFFIXES}
    if "detail" in changed:
        outdated |= {e.path for e in catalogue.entries() if e.time is None and math.prod(e.size) >= LEAST_TILED_AREA}
    if "detail" in changed and catalogue.totals().items:
        logging.getLogger("cbir").warning("The items keep the detail that they have, as their pixels are not kept.")
    to_do = [(entry.id, READ_AGAIN) for entry in files if entry.path in outdated]
    settings = replace(stored, **{field: getattr(wanted, field) for field in changed})
    catalogue.commit(Edits(dropped + passed_over, to_do=to_do), settings=settings)
    return len(dropped)
