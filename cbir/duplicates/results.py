"""Groups of copies, as the API returns them and as the command line prints them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from cbir.core.types import Point

CONFIRMED = {
    "best": "the one to keep",
    "identical": "the same bytes",
    "whole": "the same pixels",
    "part": "a crop of the best",
}
"""The relations to the best that lose nothing if the copy is deleted, and their meanings."""

SIMILAR = {
    "edited": "differs in places",
    "recoloured": "has other colours or tones",
    "reshot": "was taken at another moment",
    "frames": "has other pages or frames",
    "collage": "holds the best, among other things",
    "source": "a part that is sharper than the best, or may be its source",
    "overlap": "each shows something that the other lacks",
    "master": "a RAW or layered file, which holds more than it shows",
    "unconfirmed": "could not be compared, as a file is offline or unreadable",
}


@dataclass(frozen=True)
class Copy:
    """One picture of a group."""

    path: str
    relation: str
    """To the group's best: a key of CONFIRMED or SIMILAR."""
    width: int
    height: int
    bytes: int
    id: int
    safe: bool = False
    """Whether it is safe to delete: confirmed against the best, and in no folder that is to be kept."""
    raw: str | None = None
    """The camera RAW file that is one picture with this one."""
    differences: list[list[Point]] = field(default_factory=list)
    """The corners of each area where it differs from the best, in its own pixels."""


@dataclass(frozen=True)
class DuplicateGroup:
    pictures: list[Copy]
    """The best copy first, then the confirmed ones, then those that are only similar."""
    reason: str
    """Why the best is the best."""

    @property
    def best(self) -> Copy:
        return self.pictures[0]

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best.path, "reason": self.reason, "pictures": [asdict(copy) for copy in self.pictures]}


def without_similar(groups: Sequence[DuplicateGroup]) -> list[DuplicateGroup]:
    confirmed = (replace(g, pictures=[copy for copy in g.pictures if copy.relation in CONFIRMED]) for g in groups)
    return [group for group in confirmed if len(group.pictures) > 1]


def safe_to_delete(groups: Sequence[DuplicateGroup]) -> list[Copy]:
    return [copy for group in groups for copy in group.pictures if copy.safe]
