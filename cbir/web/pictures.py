"""From the id in a request to an indexed picture, and to its file while that is as it was indexed."""

import functools
from typing import Annotated

from fastapi import HTTPException, Path

from cbir.api.index import Index
from cbir.core.errors import PictureError
from cbir.core.places import Excerpt
from cbir.media.files import Stat, file_digest, has_content
from cbir.store.rows import LARGEST_ID, Entry

Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]


def indexed_entry(index: Index, id_: int) -> Entry:
    if entry := index.picture(id_):
        return entry
    raise HTTPException(404, f"no indexed picture has the id {id_}: it may have been removed or edited")


def unchanged_source(entry: Entry) -> str | Excerpt:
    """Whatever else now lies at an indexed path is not an indexed picture."""
    if entry.source is None:
        raise HTTPException(409, "that is an item, whose pixels are not kept: upload its picture instead")
    try:
        is_unchanged = has_content(entry.path, entry.stat, entry.digest, _digest_at)
    except PictureError:
        raise HTTPException(404, f"{entry.path} is offline: connect its drive, or put its folder back") from None
    if not is_unchanged:
        raise HTTPException(409, f"{entry.path} has changed since it was indexed: run `cbir index`")
    return entry.source


@functools.lru_cache(maxsize=4096)
def _digest_at(path: str, stat: Stat) -> bytes:
    """A video that has been copied would otherwise be read whole for each of its frames' thumbnails."""
    return file_digest(path)
