"""What every route needs: the index, the threads that do the work, and JSON."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from fastapi import Request, Response

from cbir.api.index import Index
from cbir.store.rows import Entry


class Json(Response):
    """ASCII, as the command line prints it: a file name may hold any byte."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return json.dumps(content).encode()


def index_of(request: Request) -> Index:
    return request.app.state.index


async def on_a_worker[T](request: Request, job: Callable[[], T]) -> T:
    """Decoding and searching get a thread for each core: more would only cost memory, and fight for the GIL."""
    return await asyncio.wrap_future(request.app.state.workers.submit(job))


def described(entry: Entry) -> dict[str, Any]:
    (width, height), place = entry.size, ("key", "metadata", "taken", "page", "time")
    basics = {"id": entry.id, "path": entry.path or None, "width": width, "height": height, "bytes": entry.stat.bytes}
    return basics | {field: getattr(entry, field) for field in place}
