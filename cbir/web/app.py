"""The ASGI app: the page, the API and its OpenAPI page, behind the access checks."""

import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from cbir.api.index import Index
from cbir.core.errors import CbirError, DamagedIndexError, IndexBusyError, PictureError, UsageError
from cbir.web.access import Access, Guard
from cbir.web.routes import Json, router
from cbir.workers.threads import core_count

_STATIC = Path(__file__).parent / "static"
_SHARED_STYLE = Path(__file__).parents[1] / "report" / "templates" / "base.css"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'"
_STATUSES = {UsageError: 400, PictureError: 404, IndexBusyError: 503, DamagedIndexError: 500, CbirError: 409}


def create_app(index: Index, access: Access) -> FastAPI:
    app = FastAPIOffline(
        title="cbir",
        version=metadata.version("cbir"),
        description="Coordinates are pixels of the original, upright picture.",
        redoc_url=None,
        lifespan=_lifespan,
        swagger_ui_parameters={"validatorUrl": None, "defaultModelsExpandDepth": 0},
    )
    app.state.index = index
    app.include_router(router)
    app.add_middleware(Guard, access=access)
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


@contextlib.asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    with ThreadPoolExecutor(max(2, core_count())) as app.state.workers:
        app.state.workers.submit(app.state.index.searcher.warm_up)  # a real query reports whatever fails here
        yield


async def _explain(request: Request, error: Exception) -> Json:
    """Every failure is {"error": one line}, as on the command line."""
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, RequestValidationError):
        return Json({"error": "; ".join(f"{fault['loc'][-1]}: {fault['msg']}" for fault in error.errors())}, 422)
    return Json({"error": str(error)}, next(status for kind, status in _STATUSES.items() if isinstance(error, kind)))
