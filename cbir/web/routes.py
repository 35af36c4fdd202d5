"""The HTTP API. A picture is named by its id, never by a path."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, File, HTTPException, Path, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from cbir.api.index import Index
from cbir.core.errors import CbirError, PictureError
from cbir.core.places import Excerpt
from cbir.media.files import has_content
from cbir.media.sources import Source, source_name
from cbir.media.thumbnails import THUMBNAIL_SIZE, data_url, thumbnail
from cbir.store.rows import LARGEST_ID, Entry
from cbir.web import schemas
from cbir.web.access import MAX_UPLOAD_BYTES
from cbir.web.context import Json, described, index_of, on_a_worker
from cbir.web.thresholds import threshold_preview

PREVIEW_SIZE = 1000
"""A quarter of a 12-megapixel photo, which a JPEG decodes to directly."""

_REPEATABLE = ("within", "where")

Id = Annotated[int, Path(ge=0, le=LARGEST_ID)]
Upload = Annotated[UploadFile, File(description=f"A picture of at most {MAX_UPLOAD_BYTES // 10**6} MB.")]
Options = Annotated[schemas.SearchOptions, Query()]

router = APIRouter(prefix="/api", responses={"4XX": {"model": schemas.Error}})


@router.post("/query", tags=["Search"], response_model=schemas.Answer)
async def search_with_an_upload(request: Request, image: Upload, options: Options) -> Response:
    """The JSON of `cbir query --json`. Its options may also be fields of the form."""
    options = await _with_form_fields(request, options)
    return await _with_upload(request, image, lambda index, data: _search(index, data, image.filename, options))


@router.get("/pictures/{id}/query", tags=["Search"], response_model=schemas.Answer)
async def search_with_an_indexed_picture(request: Request, id: Id, options: Options) -> Response:
    """The JSON of `cbir query --json`."""
    return await _with_file(request, id, lambda index, source: _search(index, source, source_name(source), options))


@router.get("/query", tags=["Search"], response_model=schemas.Answer)
async def search_by_words(request: Request, options: Annotated[schemas.TextOptions, Query()]) -> Response:
    """The JSON of `cbir query --text WORDS --json`. The index needs the model siglip-base."""
    index, arguments = index_of(request), options.arguments()
    words = arguments.pop("text")
    return await on_a_worker(request, lambda: Json(index.query_text(words, **arguments).to_dict()))


@router.get("/health", tags=["Collection"])
def check_health(request: Request) -> Response:
    """200 while the index can be read, and 503 otherwise. It needs no token, so it tells nothing more."""
    try:
        index_of(request).store.catalogue.generation()
    except CbirError:
        return Json({"status": "unavailable"}, 503)
    return Json({"status": "ok"})


@router.get("/info", tags=["Collection"])
def describe_the_index(request: Request) -> Response:
    """The JSON of `cbir info --json`."""
    return Json(index_of(request).info().to_dict())


@router.get("/pictures", tags=["Collection"], response_model=schemas.Pictures)
def list_pictures(
    request: Request,
    after: Annotated[int, Query(ge=0, le=LARGEST_ID)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 60,
) -> Response:
    """The pictures whose ids are above `after`, in the order they were added."""
    entries = index_of(request).pictures(after, limit + 1)
    following = entries[limit - 1].id if len(entries) > limit else None
    return Json({"pictures": list(map(described, entries[:limit])), "next": following})


@router.get("/pictures/{id}", tags=["Collection"], response_model=schemas.Picture)
def describe_a_picture(request: Request, id: Id) -> Response:
    return Json(described(_entry(index_of(request), id)))


@router.get(
    "/pictures/{id}/image",
    tags=["Collection"],
    response_class=Response,
    responses={200: {"content": {"image/jpeg": {}}}},
)
async def get_a_thumbnail(
    request: Request, id: Id, size: Annotated[int, Query(ge=16, le=2048)] = THUMBNAIL_SIZE
) -> Response:
    """An upright JPEG without metadata, whose longer side is at most `size` (a panorama gets more)."""

    def respond() -> Response:
        entry = _entry(index := index_of(request), id)
        headers = {"etag": f'"{entry.digest.hex()}-{id}-{size}"', "cache-control": "private, no-cache"}
        if request.headers.get("if-none-match") == headers["etag"]:
            return Response(status_code=304, headers=headers)
        source = _unchanged_source(entry) if entry.path else _kept_thumbnail(index, entry)
        return Response(thumbnail(source, size).jpeg, headers=headers, media_type="image/jpeg")

    return await on_a_worker(request, respond)


@router.post("/preview", tags=["Inspect"], response_model=schemas.Preview)
async def preview_an_upload(request: Request, image: Upload) -> Response:
    """The picture as a search sees it, for formats that a browser cannot show."""

    def preview(index: Index, data: bytes) -> dict[str, Any]:
        small = thumbnail(data, PREVIEW_SIZE)
        return {"width": small.size[0], "height": small.size[1], "image": data_url(small.jpeg, "jpeg")}

    return await _with_upload(request, image, preview)


@router.post("/features", tags=["Inspect"], response_model=schemas.Features)
async def features_of_an_upload(request: Request, image: Upload) -> Response:
    """The saliency map, and what each threshold keeps of the picture and of the index."""
    return await _with_upload(request, image, threshold_preview)


@router.get("/pictures/{id}/features", tags=["Inspect"], response_model=schemas.Features)
async def features_of_an_indexed_picture(request: Request, id: Id) -> Response:
    """The saliency map, and what each threshold keeps of the picture and of the index."""
    return await _with_file(request, id, threshold_preview)


async def _with_form_fields(request: Request, options: schemas.SearchOptions) -> schemas.SearchOptions:
    fields = [(name, value) for name, value in (await request.form()).multi_items() if name != "image"]
    given = [*request.query_params.multi_items(), *fields]
    for name, value in fields:
        if name not in _REPEATABLE and any(other != value for key, other in given if key == name):
            raise HTTPException(422, f"{name} is given twice, with different values: give it once")
    lists = {name: [value for key, value in given if key == name] for name in _REPEATABLE}
    try:
        return schemas.SearchOptions.model_validate(dict(given) | lists) if fields else options
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _search(index: Index, source: Source, name: str | None, options: schemas.SearchOptions) -> dict[str, Any]:
    arguments: dict[str, Any] = options.arguments() | {"box": options.edges()}
    del arguments["matches"]
    answer = index.query(source, **arguments)
    content = replace(answer, query=name).to_dict()
    if options.matches:
        for row, result in zip(content["results"], answer, strict=True):
            row["matches"] = result.matches.round(1).tolist()
    return content


async def _with_upload(request: Request, image: UploadFile, job: Callable[[Index, bytes], Any]) -> Response:
    if len((await request.form()).getlist("image")) > 1:
        raise HTTPException(422, "the form has several images: send one in each request")
    try:
        return await on_a_worker(request, lambda: Json(job(index_of(request), image.file.read())))
    except PictureError as error:
        raise HTTPException(415, f"cannot read {image.filename or 'the upload'}: {error.reason}") from None


async def _with_file(request: Request, id_: int, job: Callable[[Index, str | Excerpt], Any]) -> Response:
    index = index_of(request)
    return await on_a_worker(request, lambda: Json(job(index, _unchanged_source(_entry(index, id_)))))


def _entry(index: Index, id_: int) -> Entry:
    if entry := index.picture(id_):
        return entry
    raise HTTPException(404, f"no indexed picture has the id {id_}: it may have been removed or edited")


def _kept_thumbnail(index: Index, entry: Entry) -> bytes:
    if jpeg := index.store.catalogue.thumbnail(entry.id):
        return jpeg
    raise HTTPException(404, "that item has no thumbnail: put it again, and ask for one")


def _unchanged_source(entry: Entry) -> str | Excerpt:
    """Whatever else now lies at an indexed path is not an indexed picture."""
    if entry.source is None:
        raise HTTPException(409, "that is an item, whose pixels are not kept: upload its picture instead")
    try:
        is_unchanged = has_content(entry.path, entry.stat, entry.digest)
    except PictureError as error:
        raise HTTPException(404, f"{entry.path} is offline ({error.reason}): connect its drive") from None
    if not is_unchanged:
        raise HTTPException(409, f"{entry.path} has changed since it was indexed: run `cbir index`")
    return entry.source
