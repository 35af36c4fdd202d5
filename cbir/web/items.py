"""Items over HTTP. All writes go through one queue, so that queries keep the other cores."""

import asyncio
import json
import tempfile
from collections.abc import Callable
from typing import IO, Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from starlette.datastructures import UploadFile

from cbir.core.errors import PictureError, UsageError
from cbir.core.metadata import MOST_METADATA_BYTES, require_key
from cbir.web import schemas
from cbir.web.context import Json, described, index_of

_MOST_WAITING = 1000
_BYTES_IN_MEMORY = 1_000_000  # a larger upload waits its turn in a temporary file
_MOST_JSON_BYTES = 8 * MOST_METADATA_BYTES  # before its spaces and escapes are taken out
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}
_BINARY = {"type": "string", "format": "binary"}
_FIELDS = {"image": _BINARY, "metadata": {"type": "string", "description": "JSON"}, "thumbnail": {"type": "boolean"}}
_BODIES = {
    "multipart/form-data": {"schema": {"type": "object", "properties": _FIELDS, "required": ["image"]}},
    "application/octet-stream": {"schema": _BINARY},
}

router = APIRouter(prefix="/api/items", tags=["Items"], responses={"4XX": {"model": schemas.Error}})


@router.put("/{key:path}", response_model=schemas.Stored, openapi_extra={"requestBody": {"content": _BODIES}})
async def put_an_item(
    request: Request,
    key: str,
    metadata: Annotated[str | None, Query(description="A JSON object.")] = None,
    thumbnail: Annotated[bool, Query(description="Keep a small copy, for the page.")] = False,
) -> Response:
    """Store a picture under your own key, in place of any other. It is on the disk, and found, once this answers.

    The body is the picture itself, or a form with `image` and perhaps the other parameters.
    """
    _require_writable(request)
    _require_exact(request, key)
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        async with request.form(max_files=2, max_fields=8) as form:
            if not isinstance(image := form.get("image"), UploadFile) or set(form) - set(_FIELDS):
                raise HTTPException(422, "the form takes a file named image, and perhaps metadata and thumbnail")
            if (keep := _TRUTHS.get(str(form.get("thumbnail", thumbnail)).lower())) is None:
                raise HTTPException(422, "thumbnail is neither true nor false")
            field = form.get("metadata", metadata)
            text = await field.read(_MOST_JSON_BYTES + 1) if isinstance(field, UploadFile) else field
            return await _put(request, key, image.file, _parsed(text), keep)
    with tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY) as file:
        async for chunk in request.stream():
            file.write(chunk)
        file.seek(0)
        return await _put(request, key, file, _parsed(metadata), thumbnail)


@router.get("/{key:path}", response_model=schemas.Picture)
def describe_an_item(request: Request, key: str) -> Response:
    if entry := index_of(request).item(key):
        return Json(described(entry))
    raise _unknown(key)


@router.delete("/{key:path}")
async def delete_an_item(request: Request, key: str) -> Response:
    _require_writable(request)
    _require_exact(request, key)
    if await _in_turn(request, lambda: index_of(request).delete(key)):
        return Json({"key": key, "deleted": True})
    raise _unknown(key)


async def _put(request: Request, key: str, file: IO[bytes], metadata: Any, thumbnail: bool) -> Response:
    index = index_of(request)
    try:
        id_, replaced = await _in_turn(request, lambda: index.item_writer.put(key, file.read(), metadata, thumbnail))
    except PictureError as error:
        raise HTTPException(415, f"cannot read the upload: {error.reason}") from None
    return Json({"key": key, "id": id_, "replaced": replaced}, 200 if replaced else 201)


async def _in_turn[T](request: Request, job: Callable[[], T]) -> T:
    state = request.app.state
    if state.waiting >= _MOST_WAITING:
        raise HTTPException(503, f"{_MOST_WAITING} writes are waiting: send this again soon", {"retry-after": "5"})
    state.waiting += 1
    try:
        return await asyncio.wrap_future(state.writer.submit(job))
    finally:
        state.waiting -= 1


def _parsed(text: str | bytes | None) -> Any:
    if text and len(text) > _MOST_JSON_BYTES:
        raise UsageError(f"the metadata is over the limit of {MOST_METADATA_BYTES:,} bytes")
    try:
        return json.loads(text) if text else None
    except (ValueError, RecursionError) as error:
        raise UsageError(f'the metadata is not JSON ({error}): send an object such as {{"title": "Emma"}}') from None


def _require_exact(request: Request, key: str) -> None:
    require_key(key)
    if not request.scope["path"].endswith(key):  # routing drops a last line break, which would leave another key
        raise UsageError("the key ends with a line break: take that off")
    if "\ufffd" in key:  # what any bytes that are not UTF-8 were decoded to, so two keys could become one
        raise UsageError("the key is not UTF-8: encode it as that, and then percent-encode it")


def _require_writable(request: Request) -> None:
    if request.app.state.writer is None:
        raise HTTPException(403, "this server only reads: start it with --writable")


def _unknown(key: str) -> HTTPException:
    return HTTPException(404, f"no item has the key {key!r}")
