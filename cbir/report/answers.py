"""Queries and their results, as sections of a page or rows of a table."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING, Any

from cbir.core.places import Excerpt
from cbir.core.types import Box
from cbir.media.thumbnails import Thumbnail
from cbir.report.html import Card, Cards, Note, Section
from cbir.search.results import Answer, Result, match_text
from cbir.store.catalogue import Catalogue

if TYPE_CHECKING:
    from cbir.classify.finding import Sighting

COLUMNS = (
    *("query", "rank", "path", "key", "page", "time", "score", "confidence", "verified", "inliers"),
    *("width", "height", "taken", "metadata", "error"),
)


def table_rows(answer: Answer) -> list[dict[str, Any]]:
    """One for each result. A query that has none still gets a row."""
    blank = dict.fromkeys(COLUMNS) | {"query": answer.query, "error": answer.error}
    rows = []
    for rank, result in enumerate(answer, start=1):
        metadata = None if result.metadata is None else json.dumps(result.metadata, ensure_ascii=False)
        rows.append(blank | result.to_dict() | {"rank": rank, "metadata": metadata})
    return rows or [blank]


def shown(found: Result | Sighting, catalogue: Catalogue) -> str | Excerpt | Thumbnail | None:
    """What a card or a terminal draws of an indexed picture."""
    if found.source:
        return found.source
    jpeg = catalogue.thumbnail(found.id)
    return Thumbnail(jpeg, (found.width, found.height)) if jpeg else None


def answer_section(answer: Answer, picture: str | bytes, box: Box | None, catalogue: Catalogue) -> Section:
    """`picture` is the query: its path, or its content."""
    name = os.path.basename(picture) if isinstance(picture, str) else "Standard input"
    if answer.error:
        return Note(answer.error, name)
    corners = box and [(box[0], box[1]), (box[2], box[1]), (box[2], box[3]), (box[0], box[3])]
    lead = Card(
        picture,
        name,
        outlines=[corners] if corners else [],
        details="The query" + (": the outlined part" if box else ""),
    )
    verified = sum(result.verified for result in answer)
    if verified:
        note = f"{verified} of {len(answer)} verified. An outline shows where the query lies in a picture."
    else:
        note = "No verified match." + (" These pictures only look alike." if answer else "")
        note += f" {answer.hint}" if answer.hint else ""
    return Cards([_card(result, catalogue) for result in answer], name, note, lead)


def words_section(answer: Answer, catalogue: Catalogue) -> Section:
    return Cards(
        [_card(result, catalogue) for result in answer], str(answer.query), "The pictures that these words fit best."
    )


def _card(result: Result, catalogue: Catalogue) -> Card:
    details = f"{result.width} × {result.height}"
    if result.confidence is not None:
        details = f"confidence {result.confidence:.1%} · {details}"
    if not result.region:
        return Card(shown(result, catalogue), result.title, result.score, [], details)
    return Card(
        shown(result, catalogue),
        result.title,
        result.score,
        [result.region],
        f"{match_text(result)} · {details}",
        "Verified",
    )
