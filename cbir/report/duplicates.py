"""Groups of copies, as sections of a page."""

import os

from cbir.core.units import format_size
from cbir.duplicates.groups import Copy, DuplicateGroup
from cbir.report.html import Card, Cards

_RELATIONS = {"best": "", "identical": "Identical", "whole": "The same scene", "part": "A part"}


def group_section(number: int, group: DuplicateGroup) -> Cards:
    title = f"{number}. {os.path.basename(group.best.path)}"
    return Cards([_card(copy) for copy in group.pictures[1:]], title, lead=_card(group.best))


def _card(copy: Copy) -> Card:
    facts = [
        _RELATIONS[copy.relation],
        f"{copy.width} × {copy.height} · {format_size(copy.bytes)}",
        copy.raw and f"With {os.path.basename(copy.raw)}",
        os.path.dirname(copy.path),
    ]
    return Card(copy.path, details="\n".join(filter(None, facts)), badge="Best copy" * (copy.relation == "best"))
