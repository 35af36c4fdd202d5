"""The routes that tell of the index and its pictures. A picture is named by its id, never by a path."""

import os
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Request, Response

from cbir.api.index import Index
from cbir.core.errors import CbirError
from cbir.core.filters import Filter
from cbir.describe.neural import find_model
from cbir.media.thumbnails import THUMBNAIL_SIZE, thumbnail
from cbir.search.results import CONFIDENCE_WORDS
from cbir.store import browsing
from cbir.store.rows import LARGEST_ID, Entry
from cbir.web import schemas
from cbir.web.context import Json, described, index_of, on_a_worker
from cbir.web.pictures import Id, indexed_entry, unchanged_source

router = APIRouter(prefix="/api", tags=["Collection"], responses={"4XX": {"model": schemas.Error}})


@router.get("/health")
def check_health(request: Request) -> Response:
    """200 while the index can be read, and 503 otherwise. It needs no token, so it tells nothing more."""
    try:
        index_of(request).store.catalogue.generation()
    except CbirError:
        return Json({"status": "unavailable"}, 503)
    return Json({"status": "ok"})


@router.get("/info")
def describe_the_index(request: Request) -> Response:
    """The JSON of `cbir info --json`."""
    return Json(index_of(request).info().to_dict())


@router.get("/status", response_model=schemas.Status)
def summarise_the_index(request: Request) -> Response:
    """What the page asks every few seconds. It is quick at any size."""
    store = index_of(request).store
    with store.database.reading():
        catalogue = store.catalogue
        state, totals, version = catalogue.state(), catalogue.totals(), catalogue.generation()
    model = find_model(state.settings.model)
    return Json(
        {
            "version": version,
            "images": totals.pictures,
            "items": totals.items,
            "bytes": store.size(),
            "takes_words": bool(model and model.takes_words),
            "offline": sorted(root for root in state.scope.roots if not os.path.exists(root)),
            "confidence_words": CONFIDENCE_WORDS,
        }
    )


@router.get("/collection", response_model=schemas.Listing)
def browse_the_pictures(request: Request, options: Annotated[schemas.BrowseOptions, Query()]) -> Response:
    """The pictures that pass the filters, in some order, a page at a time."""
    wanted = Filter.of(**options.filters())
    entries, matching = browsing.list_pictures(
        index_of(request).store, options.name, wanted, options.order, options.start, options.limit
    )
    return Json({"pictures": list(map(described, entries)), "matching": matching})


@router.get("/folders", response_model=schemas.Folders)
def list_folders(request: Request, opened: str | None = None) -> Response:
    """The roots, and the subfolders of each folder on the way to the `opened` one, as a tree is listed."""
    return Json({"folders": [folder._asdict() for folder in browsing.folder_tree(index_of(request).store, opened)]})


@router.get("/pictures", response_model=schemas.Pictures)
def list_pictures(
    request: Request,
    after: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 60,
) -> Response:
    """The pictures whose ids are above `after`, in the order they were added."""
    entries = index_of(request).pictures(after, limit + 1)
    following = entries[limit - 1].id if len(entries) > limit else None
    return Json({"pictures": list(map(described, entries[:limit])), "next": following})


@router.get("/pictures/{id}", response_model=schemas.Picture)
def describe_a_picture(request: Request, id: Id) -> Response:
    return Json(described(indexed_entry(index_of(request), id)))


@router.get("/pictures/{id}/image", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
async def get_a_thumbnail(
    request: Request, id: Id, size: Annotated[int, Query(ge=16, le=2048)] = THUMBNAIL_SIZE
) -> Response:
    """An upright JPEG without metadata, whose longer side is at most `size` (a panorama gets more)."""

    def respond() -> Response:
        entry = indexed_entry(index := index_of(request), id)
        source = unchanged_source(entry) if entry.path else _kept_thumbnail(index, entry)
        headers = {"etag": f'"{entry.digest.hex()}-{id}-{size}"', "cache-control": "private, no-cache"}
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(status_code=304, headers=headers)
        return Response(thumbnail(source, size).jpeg, headers=headers, media_type="image/jpeg")

    return await on_a_worker(request, respond)


def _kept_thumbnail(index: Index, entry: Entry) -> bytes:
    if jpeg := index.store.catalogue.thumbnail(entry.id):
        return jpeg
    raise HTTPException(404, "that item has no thumbnail: put it again, and ask for one")
