"""A search, as the content of its response. A worker can run it without loading the web framework."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from cbir.api.index import Index
from cbir.media.sources import Source
from cbir.store.rows import Entry


def answer(source: Source | Entry, name: str | None, options: dict[str, Any], index: Index) -> dict[str, Any]:
    """`options` are those of `Index.query`, and `matches`."""
    found = index.query(source, **{key: value for key, value in options.items() if key != "matches"})
    content = replace(found, query=name).to_dict()
    if options["matches"]:
        for row, result in zip(content["results"], found, strict=True):
            row["matches"] = result.matches.round(1).tolist()
    return content


def warm_index(folder: Path) -> Index:
    index = Index.open(folder)
    index.searcher.warm_up()
    return index
