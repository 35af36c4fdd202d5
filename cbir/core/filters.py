"""Which of the indexed pictures a search is among."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any, Self

from cbir.core.arguments import as_paths, require_type
from cbir.core.dates import parse_date
from cbir.core.errors import UsageError
from cbir.core.interface import option
from cbir.core.metadata import value_text
from cbir.core.types import PathName

Within = PathName | Iterable[PathName] | None
When = str | int | date | None
Where = Mapping[str, Any] | None

_MOST_CHOICES = 200  # of places, and of fields: SQLite limits the depth of a statement


@dataclass(frozen=True)
class Filter:
    """A picture has to pass every part. Among several places, or several values of a field, any will do."""

    within: tuple[str, ...] = ()
    after: int | None = None
    """In clock seconds. That moment itself passes."""
    before: int | None = None
    where: tuple[tuple[str, tuple[str, ...]], ...] = ()

    @property
    def has_dates(self) -> bool:
        return self.after is not None or self.before is not None

    @classmethod
    def of(cls, within: Within, after: When, before: When, where: Where) -> Self:
        require_type("where", where, Mapping | None, "a dictionary of fields and their values")
        places = () if within is None else tuple(as_paths(within))
        if (within is not None and not places) or max(len(places), len(where or ())) > _MOST_CHOICES:
            raise UsageError(f"{option('within')} and {option('where')} each take from 1 to {_MOST_CHOICES} entries")
        start = None if after is None else parse_date("after", after)
        end = None if before is None else parse_date("before", before)
        if start is not None and end is not None and start >= end:
            raise UsageError(
                f"no date is both {option('after', after)} and {option('before', before)}: each stands for its start"
            )
        return cls(places, start, end, tuple((str(name), _values(value)) for name, value in (where or {}).items()))


def parse_where(conditions: Iterable[str]) -> dict[str, list[str]]:
    """From NAME=VALUE, as the command line and HTTP take it."""
    where: dict[str, list[str]] = {}
    for condition in conditions:
        name, equals, value = condition.partition("=")
        if not (name.strip() and equals):
            raise UsageError(f"{option('where')} is {condition!r}: write NAME=VALUE, such as genre=poetry")
        where.setdefault(name.strip(), []).append(value.strip() if name != name.strip() else value)
    return where


def _values(wanted: Any) -> tuple[str, ...]:
    values = list(wanted) if isinstance(wanted, list | tuple | set | frozenset) else [wanted]
    for value in values:
        require_type("where", value, str | int | float | None, "text, a number, a boolean or None, or a list of those")
    return tuple(map(value_text, values))
