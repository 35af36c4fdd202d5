"""Groups of copies for people: a summary, a page and a table."""

import os
from collections.abc import Sequence
from typing import Any

from cbir.core.units import counted, format_size
from cbir.duplicates.results import CONFIRMED, SIMILAR, Copy, DuplicateGroup, safe_to_delete
from cbir.report.html import Card, Cards, Note, Section

DUPLICATE_COLUMNS = ("group", "path", "relation", "safe", "width", "height", "bytes", "id", "raw", "best", "reason")


def summary(groups: Sequence[DuplicateGroup], pictures: int) -> str:
    if not groups:
        return f"No duplicates among {counted(pictures, 'picture')}."
    safe = safe_to_delete(groups)
    gain = f"{counted(len(safe), 'file')}, {format_size(sum(copy.bytes for copy in safe))}" if safe else "none"
    return f"{counted(len(groups), 'group')} among {counted(pictures, 'picture')}. Safe to delete: {gain}."


def duplicate_sections(groups: Sequence[DuplicateGroup], notes: Sequence[str]) -> list[Section]:
    advice: list[Section] = [Note("\n".join(notes), "What to do next")] if notes else []
    return advice + [_section(number, group) for number, group in enumerate(groups, start=1)]


def duplicate_rows(groups: Sequence[DuplicateGroup]) -> list[dict[str, Any]]:
    return [
        vars(copy)
        | {"group": number, "safe": "yes" if copy.safe else "no", "best": group.best.path, "reason": group.reason}
        for number, group in enumerate(groups, start=1)
        for copy in group.pictures
    ]


def _section(number: int, group: DuplicateGroup) -> Cards:
    note = f"Best because {group.reason}."
    if gain := sum(copy.bytes for copy in safe_to_delete([group])):
        note += f" Deleting the safe copies gains {format_size(gain)}."
    if any(copy.differences for copy in group.pictures):
        note += " An outline shows where a picture differs from the best."
    title = f"{number}. {os.path.basename(group.best.path)}"
    return Cards([_card(copy) for copy in group.pictures[1:]], title, note, lead=_card(group.best))


def _card(copy: Copy) -> Card:
    facts = [f"{copy.width} × {copy.height} · {format_size(copy.bytes)}", f"In {os.path.dirname(copy.path)}"]
    if copy.raw:
        facts.append(f"With {copy.raw}")
    if copy.relation == "best":
        return Card(copy.path, details="\n".join(facts), badge="Best copy")
    relation = f"{copy.relation.capitalize()}: {(CONFIRMED | SIMILAR)[copy.relation]}"
    badge = "Safe to delete" if copy.safe else "Look first" if copy.relation in SIMILAR else "Kept"
    return Card(
        copy.path,
        outlines=copy.differences,
        details="\n".join([relation, *facts]),
        badge=badge,
        is_warning=copy.relation in SIMILAR,
    )
