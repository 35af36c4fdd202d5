"""What an index remembers besides its pictures, and how that is stored."""

import json
import secrets
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, insert, select

from cbir.core.budget import Budget
from cbir.core.compact import Levels
from cbir.core.settings import Effort, Settings
from cbir.media.exclusions import Exclusion
from cbir.media.scope import Scope
from cbir.store import schema
from cbir.store.schema import CorruptDataError


class StoredDescriptor(NamedTuple):
    name: str
    dimensions: int
    version: str
    levels: tuple[int, ...]
    """What the compact form rounds its values to; empty in the standard form."""


class Totals(NamedTuple):
    """Kept with every edit, as counting a large catalogue takes long."""

    pictures: int = 0
    """With pages and frames, but no tiles."""
    features: int = 0
    items: int = 0


@dataclass(frozen=True)
class Encoding:
    """What gives the stored records their meaning."""

    words: int
    vocabulary: str
    """A digest, as is `statistics`."""
    extractor: int
    """Its version."""
    statistics: str
    descriptors: tuple[StoredDescriptor, ...]
    is_compact: bool

    @property
    def dimensions(self) -> dict[str, int]:
        """Of each global descriptor, in the stored order."""
        return {descriptor.name: descriptor.dimensions for descriptor in self.descriptors}

    @property
    def levels(self) -> Levels:
        return {descriptor.name: (descriptor.dimensions, descriptor.levels) for descriptor in self.descriptors}


@dataclass(frozen=True)
class State:
    settings: Settings
    effort: Effort = field(default_factory=Effort)
    budget: Budget | None = None
    """The one that the index was tuned to."""
    encoding: Encoding | None = None
    """None until the first pictures are added, as part of it may be learnt from them."""
    scope: Scope = field(default_factory=Scope)
    doubts: Mapping[str, int] = field(default_factory=dict)
    """How many pictures each root that may be another drive is missing."""


def _encoding(stored: dict[str, Any]) -> Encoding:
    descriptors = tuple(
        StoredDescriptor(name, size, version, tuple(levels))
        for name, size, version, levels in stored.pop("descriptors")
    )
    return Encoding(**stored, descriptors=descriptors)


def _scope(stored: dict[str, Any]) -> Scope:
    paths = {key: frozenset(stored[key]) for key in ("roots", "removed", "removed_digests")}
    return Scope(**paths, exclusions=tuple(Exclusion(*row) for row in stored["exclusions"]))


# From JSON, for each field of State, for the totals, and for the token that changes with every commit.
_PARSERS: dict[str, Callable[[Any], Any]] = {
    "settings": lambda stored: Settings(**stored),
    "effort": lambda stored: Effort(**stored),
    "budget": lambda stored: Budget(**stored),
    "encoding": _encoding,
    "scope": _scope,
    "doubts": dict,
    "totals": lambda stored: Totals(*stored),
    "generation": str,
}
_READ = select(*schema.state.c["value", "checksum"]).where(schema.state.c.key == bindparam("key"))
_WRITE = insert(schema.state).prefix_with("OR REPLACE")


def read_state(connection: Connection) -> State:
    return State(**{key: read_part(connection, key) for key in State.__dataclass_fields__})


def read_part(connection: Connection, key: str) -> Any:
    text, checksum = connection.execute(_READ, {"key": key}).first() or (None, None)
    if not isinstance(text, str) or checksum != _checksum(key, text):
        raise CorruptDataError(f"the stored {key} cannot be read")
    stored = json.loads(text)
    return None if stored is None else _PARSERS[key](stored)


def write_parts(connection: Connection, parts: Mapping[str, Any]) -> None:
    texts = {key: json.dumps(value, default=_plain) for key, value in parts.items()}
    if texts:
        connection.execute(_WRITE, [{"key": k, "value": v, "checksum": _checksum(k, v)} for k, v in texts.items()])


def start_generation(connection: Connection) -> None:
    """Tell readers to look again."""
    write_parts(connection, {"generation": secrets.token_hex(8)})


def _plain(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    return value.item() if hasattr(value, "item") else vars(value)  # a NumPy number, or a dataclass


def _checksum(key: str, text: str) -> int:
    return zlib.crc32((key + text).encode())
