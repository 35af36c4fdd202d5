"""The routes that search with a picture or words, and that inspect a picture."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, File, HTTPException, Query, Request, Response, UploadFile
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from cbir.core.errors import PictureError
from cbir.media.sources import Source
from cbir.media.thumbnails import data_url, thumbnail
from cbir.store.rows import Entry
from cbir.web import schemas
from cbir.web.access import MAX_UPLOAD_BYTES
from cbir.web.answers import answer
from cbir.web.context import Json, index_of, on_a_worker
from cbir.web.pictures import Id, indexed_entry, unchanged_source
from cbir.web.thresholds import threshold_preview

PREVIEW_SIZE = 1000
"""A quarter of a 12-megapixel photo, which a JPEG decodes to directly."""

_REPEATABLE = ("within", "where")

Upload = Annotated[UploadFile, File(description=f"A picture of at most {MAX_UPLOAD_BYTES // 10**6} MB.")]
Options = Annotated[schemas.SearchOptions, Query()]

router = APIRouter(prefix="/api", responses={"4XX": {"model": schemas.Error}})


@router.post("/query", tags=["Search"], response_model=schemas.Answer)
async def search_with_an_upload(request: Request, image: Upload, options: Options) -> Response:
    """The JSON of `cbir query --json`. Its options may also be fields of the form."""
    options = await _with_form_fields(request, options)
    return await _with_upload(request, image, lambda data: _search(request, data, image.filename, options))


@router.get("/pictures/{id}/query", tags=["Search"], response_model=schemas.Answer)
async def search_with_an_indexed_picture(request: Request, id: Id, options: Options) -> Response:
    """The JSON of `cbir query --json`. An item, or a file that is offline or changed, uses its stored features."""

    def search() -> Response:
        entry = indexed_entry(index_of(request), id)
        source: Source | Entry = entry
        with contextlib.suppress(HTTPException):
            source = unchanged_source(entry)
        return Json(_search(request, source, entry.path or entry.key, options))

    return await on_a_worker(request, search)


@router.get("/query", tags=["Search"], response_model=schemas.Answer)
async def search_by_words(request: Request, options: Annotated[schemas.TextOptions, Query()]) -> Response:
    """The JSON of `cbir query --text WORDS --json`. The index needs the model siglip-base."""
    index, arguments = index_of(request), options.arguments()
    words = arguments.pop("text")
    return await on_a_worker(request, lambda: Json(index.query_text(words, **arguments).to_dict()))


@router.post("/preview", tags=["Inspect"], response_model=schemas.Preview)
async def preview_an_upload(request: Request, image: Upload) -> Response:
    """The picture as a search sees it, for formats that a browser cannot show."""

    def preview(data: bytes) -> dict[str, Any]:
        small = thumbnail(data, PREVIEW_SIZE)
        return {"width": small.size[0], "height": small.size[1], "image": data_url(small.jpeg, "jpeg")}

    return await _with_upload(request, image, preview)


@router.post("/features", tags=["Inspect"], response_model=schemas.Features)
async def features_of_an_upload(request: Request, image: Upload) -> Response:
    """The saliency map, and what each threshold keeps of the picture and of the index."""
    return await _with_upload(request, image, lambda data: threshold_preview(index_of(request), data))


@router.get("/pictures/{id}/features", tags=["Inspect"], response_model=schemas.Features)
async def features_of_an_indexed_picture(request: Request, id: Id) -> Response:
    """The saliency map, and what each threshold keeps of the picture and of the index."""
    index = index_of(request)
    return await on_a_worker(
        request, lambda: Json(threshold_preview(index, unchanged_source(indexed_entry(index, id))))
    )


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


def _search(
    request: Request, source: Source | Entry, name: str | None, options: schemas.SearchOptions
) -> dict[str, Any]:
    return request.app.state.overflow.run(partial(answer, source, name, options.arguments() | {"box": options.edges()}))


async def _with_upload(request: Request, image: UploadFile, job: Callable[[bytes], Any]) -> Response:
    if len((await request.form()).getlist("image")) > 1:
        raise HTTPException(422, "the form has several images: send one in each request")
    try:
        return await on_a_worker(request, lambda: Json(job(image.file.read())))
    except PictureError as error:
        raise HTTPException(415, f"cannot read {image.filename or 'the upload'}: {error.reason}") from None
