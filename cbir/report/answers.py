"""Queries and their results, as sections of a page."""

import os

from cbir.core.types import Box
from cbir.report.html import Card, Cards, Note, Section
from cbir.search.results import Answer, Result, match_text


def answer_section(answer: Answer, picture: str | bytes, box: Box | None = None) -> Section:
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
    return Cards([_card(result) for result in answer], name, note, lead)


def words_section(answer: Answer) -> Section:
    return Cards([_card(result) for result in answer], str(answer.query), "The pictures that these words fit best.")


def _card(result: Result) -> Card:
    details = f"{result.width} × {result.height}"
    if result.confidence is not None:
        details = f"confidence {result.confidence:.1%} · {details}"
    if not result.region:
        return Card(result.path, "", result.score, [], details)
    return Card(result.path, "", result.score, [result.region], f"{match_text(result)} · {details}", "Verified")
