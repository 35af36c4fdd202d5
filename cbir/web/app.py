"""The ASGI app: the page, the API and its OpenAPI page, behind the access checks."""

import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from cbir.api.index import Index
from cbir.core.errors import CbirError, DamagedIndexError, IndexBusyError, PictureError, UsageError
from cbir.web import collection, items, searches
from cbir.web.access import Access, Guard
from cbir.web.answers import warm_index
from cbir.web.context import Json
from cbir.workers.overflow import Overflow
from cbir.workers.threads import core_count

_STATIC = Path(__file__).parent / "static"
_SHARED_STYLE = Path(__file__).parents[1] / "report" / "templates" / "base.css"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'self'"
_MOST_SPARE_WORKERS = 7
_STATUSES = {UsageError: 400, PictureError: 404, IndexBusyError: 503, DamagedIndexError: 500, CbirError: 409}


def create_app(index: Index, access: Access, writable: bool = False) -> FastAPI:
    if writable:
        assert access.token, "nobody may write without one"
        index.item_writer.recipe()  # so that a new index answers, with no results
    app = FastAPIOffline(
        title="cbir",
        version=metadata.version("cbir"),
        description="Coordinates are pixels of the original, upright picture.",
        redoc_url=None,
        lifespan=_lifespan,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    app.state.index = index
    # Not in the lifespan, which never runs for an app that is mounted inside another.
    app.state.workers = ThreadPoolExecutor(max(2, core_count()))
    app.state.overflow = Overflow(index, partial(warm_index, index.folder), _spare_workers(index))
    app.state.writer, app.state.waiting = ThreadPoolExecutor(1) if writable else None, 0
    for routes in (searches, collection, items):
        app.include_router(routes.router)
    app.add_middleware(Guard, access=access)
    if access.origins:
        methods, headers = ["GET", "POST", "PUT", "DELETE"], ["authorization"]
        app.add_middleware(CORSMiddleware, allow_origins=access.origins, allow_methods=methods, allow_headers=headers)
    for failure in (CbirError, HTTPException, RequestValidationError):
        app.add_exception_handler(failure, _explain)

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_STATIC / "index.html", headers={"content-security-policy": _PAGE_POLICY})

    @app.get("/static/base.css", include_in_schema=False)
    async def shared_style() -> FileResponse:
        return FileResponse(_SHARED_STYLE)

    app.mount("/static", StaticFiles(directory=_STATIC))
    return app


def _spare_workers(index: Index) -> int:
    """None where memory is short, or where each would build a compact index's inverted file for itself."""
    state = index.store.catalogue.state()
    is_short = state.settings.compact or (state.budget and state.budget.max_memory)
    return 0 if is_short else min(core_count() - 1, _MOST_SPARE_WORKERS)


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with app.state.workers, app.state.writer or contextlib.nullcontext(), contextlib.closing(app.state.overflow):
        app.state.workers.submit(app.state.index.searcher.warm_up)  # a real query reports whatever fails here
        yield


async def _explain(request: Request, error: Exception) -> Json:
    """Every failure is {"error": one line}, as on the command line."""
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return Json({"error": "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())}, 422)
    return Json({"error": str(error)}, next(status for kind, status in _STATUSES.items() if isinstance(error, kind)))
