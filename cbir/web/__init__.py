"""The web page and its HTTP API. They need the `web` extra."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from cbir.api.index import Index
from cbir.core.errors import CbirError, UsageError, missing_extra
from cbir.core.types import PathName

if TYPE_CHECKING:
    from fastapi import FastAPI


def asgi_app(
    index: Index | PathName | None = None,
    *,
    token: str | None = None,
    writable: bool = False,
    allow_hosts: Sequence[str] = (),
    allow_origins: Sequence[str] = (),
) -> FastAPI:
    """What `cbir serve` runs, for another ASGI server or to mount in your own app.

    `index` is by default the one that the command line would open, and `token` is by default $CBIR_TOKEN.
    It answers to localhost, to any IP address, and to the names in `allow_hosts`.
    """
    try:
        from cbir.web.access import Access
        from cbir.web.app import create_app
    except ModuleNotFoundError:
        raise CbirError(missing_extra("web", "the ASGI app")) from None
    if not (token := token or os.environ.get("CBIR_TOKEN")):
        raise UsageError("the app needs a token: pass token=, or set CBIR_TOKEN")
    hosts, origins = ([each] if isinstance(each, str) else each for each in (allow_hosts, allow_origins))
    access = Access.at("0.0.0.0", hosts, token, origins=origins)
    return create_app(index if isinstance(index, Index) else Index.open(index), access, writable)
