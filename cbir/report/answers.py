"""Queries and their results, as sections of a page or rows of a table."""

import json
import os
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from cbir.core.places import Excerpt
from cbir.core.types import Box
from cbir.media.thumbnails import Thumbnail
from cbir.report.html import Card, Cards, Note, Section, Terms
from cbir.search.results import Answer, Result, match_text
from cbir.store.catalogue import Catalogue

if TYPE_CHECKING:
    from cbir.classify.finding import Sighting

COLUMNS = (
    *("query", "rank", "path", "key", "page", "time", "score", "confidence", "verified", "inliers"),
    *("width", "height", "taken", "metadata", "error"),
)
_MOST_FIELDS, _LONGEST_FIELD = 4, 80

PICTURE_TERMS = Terms(
    {
        "Verified": "Features of the query reappear in that picture, all in the same arrangement. "
        "The more matching features, the stronger the evidence.",
        "Not verified": "No such arrangement was found. The picture may only look alike.",
        "Almost certain to Unlikely": "The confidence: the chance that it shows the same object or place as the query.",
        "Score": "What the results are sorted by, from 0 to 1. It is no probability.",
    },
    "How to read this",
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
    return Cards(_cards(answer, catalogue), name, note, lead)


def words_section(answer: Answer, catalogue: Catalogue) -> Section:
    note = "The pictures that these words fit best. The score says how well, and only compares them with each other."
    return Cards(_cards(answer, catalogue), str(answer.query), note)


def _cards(answer: Answer, catalogue: Catalogue) -> list[Card]:
    folders = _short_folders({os.path.dirname(result.path) for result in answer if result.path})
    cards = []
    for result in answer:
        details = [match_text(result)] if result.verified else []
        details += [f"In {folders[os.path.dirname(result.path)]}"] if result.path else []
        details += [f"{name}: {value}"[:_LONGEST_FIELD] for name, value in (result.metadata or {}).items()][
            :_MOST_FIELDS
        ]
        card = Card(
            shown(result, catalogue),
            result.title,
            result.score,
            [result.region] if result.region else [],
            "\n".join([*details, f"{result.width} × {result.height}"]),
            badge="" if result.confidence is None else "Verified" if result.verified else "Not verified",
            is_warning=not result.verified,
            confidence=result.confidence,
        )
        cards.append(card)
    return cards


def _short_folders(folders: set[str]) -> dict[str, str]:
    """Each by as few of its last names as tell them all apart."""
    parts = {folder: PurePath(folder).parts for folder in folders}
    for depth in range(1, max(map(len, parts.values()), default=0)):
        if len({own[-depth:] for own in parts.values()}) == len(parts):
            return {folder: os.path.join(*own[-depth:]) for folder, own in parts.items()}
    return {folder: folder for folder in folders}
